//! A disk that fills up or fails.

use crate::harness::script::*;
use crate::harness::*;

#[track_caller]
fn assert_unavailable(engine: &Engine, webhook: &Webhook) {
    let response = engine.send(webhook);
    assert_eq!((response.status, response.header("retry-after")), (503, Some("5")));
    assert_eq!(engine.admin(&Webhook::get("/readyz")).status, 503);
}

#[test]
fn at_the_reserve_senders_get_503_while_outcomes_are_still_written() {
    const BALLAST: u64 = 2 << 30;
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("evt_1")]);

    // Really taken from the disk, so that only its return can bring intake back.
    let ballast = tempfile::tempfile_in(engine.path("data")).unwrap();
    rustix::fs::fallocate(&ballast, rustix::fs::FallocateFlags::empty(), 0, BALLAST).unwrap();
    let reserve = engine.status()["disk_free_bytes"].as_u64().unwrap() + BALLAST / 2;
    engine.configure(&format!("disk_reserve = '{reserve} B'\n{GUEST}"));
    engine.cli(&["reload"]);
    assert_unavailable(&engine, &plain("evt_2"));
    assert_contains(engine.cli(&["status"]), "answering 503: the disk is down to its reserve");
    engine.cli(&["resume", "guest"]);
    assert_eq!(engine.until_idle()["events"], 1);

    drop(ballast);
    until("intake to resume", || engine.post(&plain("evt_2")) == 200);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1", "evt_2"]);
}

#[test]
fn after_io_errors_senders_get_503_until_the_inbox_reopens_by_itself() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([plain("evt_1")]);
    engine.fault("disk-full", true);
    assert_eq!(engine.post(&plain("evt_2")), 503);
    engine.until_logged(&["a commit failed"]);
    assert_unavailable(&engine, &plain("evt_2"));

    engine.fault("disk-full", false);
    until("intake to resume", || engine.post(&plain("evt_2")) == 200);
    assert_eq!(engine.until_idle()["events"], 2);
    assert_eq!(db.effects(), ["evt_1", "evt_2"]);
}

/// Each round fails a later operation, so every step of a commit gets its turn, and then cuts the power.
#[test]
fn whichever_operation_fails_every_acknowledged_event_survives() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), GUEST);
    project.fault("power-loss", true);
    let mut engine = project.start();
    let (mut acknowledged, mut refused) = (Vec::new(), Vec::new());
    for operation in 20..60 {
        engine.write("faults/fail-operation", operation.to_string());
        engine.restart();
        for number in 0.. {
            let id = format!("evt_{operation}_{number}");
            match engine.post(&plain(&id)) {
                200 => acknowledged.push(id),
                503 => {
                    refused.push(id);
                    break;
                }
                status => panic!("{status}"),
            }
        }
    }
    engine.fault("fail-operation", false);
    engine.restart();
    let stored: Vec<_> = engine
        .json(&["events", "--limit", "10000"])
        .into_iter()
        .map(|mut event| event["id"].take())
        .collect();
    assert!(
        !acknowledged.is_empty()
            && acknowledged.iter().all(|id| stored.contains(&id.as_str().into()))
    );

    engine.accept(refused.iter().map(|id| plain(id)));
    engine.until_idle();
    let mut all = [acknowledged, refused].concat();
    all.sort();
    assert_eq!(db.effects(), all);
}

#[test]
fn a_commit_that_fails_while_modules_are_brought_up_does_not_end_the_engine() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), "");
    engine.terminate();
    engine.configure(GUEST);
    engine.fault("panic-InboxStore", true);
    engine.restart();
    engine.until_logged(&["the inbox is open again"]);
    engine.until_logged(&["a module is live"]);
    engine.accept([plain("evt_1")]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
}
