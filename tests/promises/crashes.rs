//! The oracle under kills, power cuts and deploys, and proof that it can fail.

use std::thread;

use super::oracle::{self, CONFIG, NUDGE, Plan, Verdict, crash};
use crate::harness::script::*;
use crate::harness::*;

pub fn crashing(plan: Plan, db: &Postgres, url: &str, faults: &[&str]) -> Verdict {
    let project = Project::new(url, &[CONFIG, NUDGE].concat());
    for fault in faults {
        project.fault(fault, true);
    }
    oracle::run(plan, &mut project.start(), db, crash)
}

#[test]
fn kills_at_random_moments_lose_and_double_nothing() {
    let db = oracle::database();
    crashing(Plan::new(4_000, 12), &db, &db.url(), &[]).assert_exactly_once_despite_crashes();
}

#[test]
fn every_acknowledged_event_survives_power_cuts_that_drop_and_tear_writes() {
    let db = oracle::database();
    crashing(Plan::new(2_000, 12), &db, &db.url(), &["power-loss"])
        .assert_exactly_once_despite_crashes();
}

#[test]
fn the_oracle_catches_a_ledger_that_lets_every_claim_win() {
    let db = oracle::database();
    let verdict = crashing(Plan::new(3_000, 12), &db, &db.url(), &["broken-ledger"]);
    assert!(verdict.doubled + verdict.miscounted > 0, "{verdict:?}");
}

#[test]
fn the_oracle_catches_a_disk_that_does_not_sync() {
    let db = oracle::database();
    let verdict = crashing(Plan::new(1_000, 4), &db, &db.url(), &["power-loss", "broken-sync"]);
    assert!(verdict.not_stored > 0, "{verdict:?}");
}

#[test]
fn a_kill_between_the_postgres_commit_and_the_local_mark_applies_nothing_twice() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("evt_1")]);
    engine.strike("kill-after-postgres-commit", || drop(engine.try_cli(&["resume", "guest"])));
    assert_eq!(db.effects(), ["evt_1"]);

    engine.restart();
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
    assert_eq!(engine.attempts("evt_1")[0]["outcome"], "already_applied");
}

#[test]
fn under_constant_deploys_each_event_is_handled_once_by_the_version_on_record() {
    let db = oracle::database();
    let mut engine = Engine::start(&db.url(), CONFIG);
    let mut letters = std::collections::HashMap::new();
    let verdict = oracle::run(Plan::new(4_000, 20), &mut engine, &db, |engine, number, _| {
        let letter = ['b', 'c', 'a'][usize::try_from(number).unwrap() % 3];
        engine.write("next.wasm", guest_version(letter));
        letters.insert(
            engine.json(&["handler", "deploy", "guest", "next.wasm"])[0]["version"].to_string(),
            letter,
        );
    });
    verdict.assert_exactly_once();
    assert_eq!(verdict.resent, 0);

    let on_record = engine.json(&["events", "--limit", "100000"]).into_iter().map(|event| {
        let version =
            event["deliveries"][1]["attempts"].as_array().unwrap().last().unwrap()["version"]
                .to_string();
        format!("{}|{}", event["id"].as_str().unwrap(), letters[&version])
    });
    let mut on_record: Vec<_> = on_record.collect();
    on_record.sort();
    assert!(on_record == db.run("SELECT id || '|' || right(note, 1) FROM effects ORDER BY 1"));
    assert_eq!(db.number("SELECT count(DISTINCT note) FROM effects"), 3);
}

#[test]
fn two_engines_with_their_own_inboxes_give_one_effect() {
    let db = Postgres::start();
    let engines = [Engine::start(&db.url(), GUEST), Engine::start(&db.url(), GUEST)];
    let ids = ids(400);
    let webhooks: Vec<_> = ids.iter().map(|id| event(id, &[execute_effect()])).collect();
    thread::scope(|scope| {
        scope.spawn(|| engines[0].accept(webhooks.clone()));
        scope.spawn(|| {
            engines[1].accept(webhooks.chunks(20).flat_map(|chunk| chunk.iter().rev()).cloned());
        });
    });
    for engine in &engines {
        assert_eq!(engine.until_idle()["dead"], 0);
    }
    assert_eq!(db.effects(), ids);
}
