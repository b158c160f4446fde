//! `replay`.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::harness::script::{event, execute, ids, plain, queue_effect};

const TIMES: &str = "SELECT count, count(*) FROM (SELECT count(*) FROM effects GROUP BY id) it GROUP BY 1 ORDER BY 1";

fn with_done(count: usize) -> (Postgres, Engine) {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.run_together("guest", ids(count).iter().map(|id| plain(id)));
    (db, engine)
}

fn latest(engine: &Engine) -> Value {
    engine.json(&["replay", "--list"]).pop().unwrap()
}

#[test]
fn each_replay_applies_each_event_once_more_and_a_dry_run_none() {
    let (db, engine) = with_done(5_000);
    assert_eq!(engine.cli(&["replay", "--all", "--dry-run"]), "guest: 5000 events to replay\n");
    assert_eq!(db.run(TIMES), ["1|5000"]);
    assert_eq!(
        engine.cli(&["replay", "--handler", "guest", "--all"]),
        "guest: 5000 events to replay\nguest: replayed 5000 events\n"
    );
    assert_eq!(db.run(TIMES), ["2|5000"]);

    engine.cli(&["replay", "--all", "--detach"]);
    engine.cli(&["replay", "--all"]);
    engine.accept([plain("evt_00000")]);
    assert_eq!(engine.until_idle()["events"], 5_000);
    assert_eq!(db.run(TIMES), ["4|5000"]);
}

#[test]
fn a_replay_survives_crashes_and_still_applies_once() {
    let (db, mut engine) = with_done(3_000);
    engine.cli(&["pause", "guest"]);
    engine.cli(&["replay", "--all", "--detach", "--rate", "2000/s"]);
    assert_eq!(engine.status()["pending"], 3_000);
    engine.cli(&["resume", "guest"]);
    for applied in [3_200, 3_900, 4_700] {
        db.until(&format!("SELECT count(*) > {applied} FROM effects"));
        engine.restart();
    }
    engine.until_idle();
    assert_eq!(db.run(TIMES), ["2|3000"]);
    assert_eq!(
        (&latest(&engine)["state"], &latest(&engine)["ran"]),
        (&json!("finished"), &json!(3_000))
    );
}

#[test]
fn events_are_chosen_by_id_source_type_time_and_version() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let typed = |id, kind| {
        Webhook::stripe(json!({ "id": id, "type": kind, "steps": [queue_effect()] }).to_string())
    };
    engine.run_together("guest", [typed("a", "invoice.paid"), typed("b", "charge.failed")]);
    engine.write("next.wasm", guest_version('b'));
    let version = engine.json(&["handler", "deploy", "guest", "next.wasm"])[0]["version"].clone();
    engine.run_together("guest", [typed("c", "invoice.voided")]);
    let last = engine.show("c")["received_at"].clone();

    for (args, chosen) in [
        (&["--version", &version.as_str().unwrap()[..8]][..], &["c"][..]),
        (&["b"], &["b"]),
        (&["--type", "Invoice.*"], &["a", "c"]),
        (&["--since", last.as_str().unwrap()], &["c"]),
        (&["--until", last.as_str().unwrap(), "--since", "1h"], &["a", "b"]),
        (&["--source", "github", "--all"], &[]),
    ] {
        db.run("TRUNCATE effects");
        engine.cli(&[&["replay"], args].concat());
        assert_eq!(db.effects(), chosen, "{args:?}");
    }
    for (args, advice) in [
        (&["--handler", "guest"][..], "or `--all`"),
        (&["--handler", "gest", "--all"], "did you mean `guest`?"),
        (&["--since", "lunch"], "like 90m"),
        (&["--version", "new"], "hex digits"),
        (&["--cancel", "7"], "there is no replay 7"),
    ] {
        assert_contains(engine.cli_error(&[&["replay"], args].concat()), advice);
    }
}

#[test]
fn a_new_handler_is_backfilled_with_what_its_config_would_have_routed() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "");
    let flag = json!({ "execute": ["INSERT INTO effects VALUES ($1, $2)", ["id", { "attribute": "replay" }]] });
    let sale = |id, kind, live| {
        Webhook::stripe(
            json!({ "id": id, "type": kind, "livemode": live, "steps": [flag] }).to_string(),
        )
    };
    engine.accept([sale("a", "sale", true), sale("b", "sale", false), sale("c", "other", true)]);
    engine.configure(&guest_with("filter.'/livemode' = true").replace(r#"["*"]"#, "['sale']"));
    engine.cli(&["reload"]);

    assert_contains(engine.cli(&["replay", "--all"]), "0 events");
    engine.cli(&["replay", "--handler", "guest", "--all"]);
    assert_eq!(db.run("SELECT * FROM effects"), ["a|true"]);
    assert_eq!(["a", "b"].map(|id| engine.show(id)["state"].clone()), ["done", "unrouted"]);
}

#[test]
fn a_replayed_event_that_fails_is_retried_and_applies_once() {
    let db = Postgres::start();
    db.run("CREATE TABLE divisor AS SELECT 1 AS n");
    let engine = Engine::start(&db.url(), GUEST);
    engine.run_together(
        "guest",
        [event("a", &[queue_effect(), execute("SELECT 1 / n FROM divisor")]), plain("b")],
    );
    db.run("UPDATE divisor SET n = 0");
    assert_contains(engine.cli(&["replay", "--all"]), "1 did not get through");
    engine.until_state("a", "dead");

    db.run("UPDATE divisor SET n = 1");
    engine.cli(&["retry", "a"]);
    engine.until_idle();
    assert_eq!(db.run(TIMES), ["2|2"]);
}

#[test]
fn live_events_go_first() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &guest_with("concurrency = 1"));
    engine.run_together("guest", ids(1_000).iter().map(|id| plain(id)));
    db.run("TRUNCATE effects; ALTER TABLE effects ADD n serial");
    engine.cli(&["pause", "guest"]);
    engine.cli(&["replay", "--all", "--detach"]);
    engine.accept([plain("live")]);
    engine.cli(&["resume", "guest"]);
    engine.until_idle();
    assert_eq!(
        db.run("SELECT n, (SELECT count(*) FROM effects) FROM effects WHERE id = 'live'"),
        ["1|1001"]
    );
}

#[test]
fn a_cancelled_replay_runs_nothing_more_and_leaves_the_rest_as_they_were() {
    let (db, engine) = with_done(500);
    let mut waiting = engine
        .command(&["replay", "--all", "--rate", "5/s"])
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    db.until("SELECT count(*) > 501 FROM effects");
    kill_process(Pid::from_child(&waiting), Signal::INT).unwrap();
    assert_eq!(waiting.wait().unwrap().code(), Some(1));

    let (replay, applied) = (latest(&engine), db.effects().len());
    assert_eq!((&replay["state"], &replay["ran"]), (&json!("cancelled"), &json!(applied - 500)));
    assert_eq!((&engine.status()["pending"], engine.attempts("evt_00499").len()), (&json!(0), 1));

    engine.cli(&["pause", "guest"]);
    let id = engine.json(&["replay", "--all", "--detach"])[0]["replay"].to_string();
    assert_contains(engine.cli(&["replay", "--cancel", &id]), "cancelled after 0 of 500");
    engine.run_together("guest", [plain("after")]);
    assert_eq!(db.effects().len(), applied + 1);
}
