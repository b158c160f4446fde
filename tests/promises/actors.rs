//! A panic in each actor.

use serde_json::json;

use super::oracle::{self, CONFIG, Plan};
use crate::harness::script::*;
use crate::harness::*;

const ACTORS: [&str; 7] =
    ["HttpIngress", "Verifier", "InboxLog", "InboxStore", "Scheduler", "Runner", "DeadLetter"];

#[test]
fn each_actor_is_rebuilt_counted_and_logged_and_nothing_is_lost() {
    let db = oracle::database();
    let mut engine = Engine::start(&db.url(), &[CONFIG, oracle::NUDGE].concat());
    let points: Vec<_> = ACTORS.into_iter().chain(["worker"]).collect();
    let mut verdict = oracle::run(Plan::new(3_000, 8), &mut engine, &db, |engine, number, _| {
        let point = points[usize::try_from(number).unwrap()];
        // It passes through every actor, in case the senders' share has all been applied.
        let doomed =
            Webhook::github("test", point, json!({ "steps": [{ "reject": "no" }] }).to_string());
        let is_stored = || {
            Connection::open(engine.intake)
                .unwrap()
                .send(&doomed)
                .is_ok_and(|answer| answer.status == 200)
        };
        engine.strike(&format!("panic-{point}"), || until("a 200", is_stored));
    });
    assert_eq!(std::mem::take(&mut verdict.dead), 8);
    verdict.assert_exactly_once();

    for actor in ACTORS {
        engine.until_logged(&["is being rebuilt", &format!("\"{actor}\"")]);
        assert_eq!(engine.metric("webhook_actor_restarts_total", &[&format!("\"{actor}\"")]), 1);
    }
    assert_eq!(engine.json(&["retry", "--all"])[0]["retried"], 8);
}

#[test]
fn past_the_restart_budget_the_process_exits_with_an_error() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    engine.fault("always-panic-Scheduler", true);
    engine.accept([plain("evt_1")]);
    assert_eq!(engine.wait().code(), Some(1));
    assert_contains(engine.log(), "Scheduler keeps failing");

    engine.fault("always-panic-Scheduler", false);
    engine.restart();
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
}
