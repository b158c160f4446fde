//! A trial beside a live application.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::*;
use crate::harness::script::*;

#[test]
fn a_trial_gives_way_to_a_session_that_wants_its_row() {
    let db = Postgres::start();
    db.run("CREATE TABLE totals (n int); INSERT INTO totals VALUES (0)");
    // Only while the total is 0 does it sit on the row, and then for longer than any test waits.
    let steps = [
        execute("UPDATE totals SET n = n + 1"),
        execute("SELECT pg_sleep(1000) FROM totals WHERE n = 1"),
    ];
    let project = project(&db, &[&steps]);
    project.configure(&format!("{GUEST}\ntimeout = '1h'"));
    let mut command = project.command(&["handler", "test", "guest"]);
    let trial = command.stdout(Stdio::piped()).spawn().unwrap();
    db.until("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");

    db.run("SET lock_timeout = '60s'; UPDATE totals SET n = 10");
    let printed = String::from_utf8(trial.wait_with_output().unwrap().stdout).unwrap();
    assert_contains(printed, "update totals  n: 10 → 11");
    assert_eq!(db.number("TABLE totals"), 10);
}

#[test]
fn live_deliveries_neither_show_in_a_rehearsal_nor_suffer_from_it() {
    let db = Postgres::start();
    db.run("CREATE TABLE totals (n int); INSERT INTO totals VALUES (0)");
    let engine = Engine::start(&db.url(), GUEST);
    let counted = |id: &str| event(id, &[execute("UPDATE totals SET n = n + 1"), queue_effect()]);
    engine.accept(ids(20).iter().map(|id| counted(id)));
    engine.until_idle();

    let rehearsed = AtomicBool::new(false);
    let (sent, lines) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !rehearsed.load(Ordering::Relaxed));
            numbers
                .map(|number| engine.post(&counted(&format!("evt_live_{number}"))))
                .filter(|&status| status == 200)
                .count()
        });
        let finished = engine.try_cli(&[
            "handler",
            "rehearse",
            "guest",
            "guest.wasm",
            "--last",
            "20",
            "--json",
        ]);
        rehearsed.store(true, Ordering::Relaxed);
        (sender.join().unwrap(), finished)
    });
    assert_eq!(lines.code, Some(0), "{}", lines.stderr);
    for line in String::from_utf8(lines.stdout).unwrap().lines().take(20) {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!((&line["same"], changes(&line["live"]).len()), (&json!(true), 2), "{line}");
    }
    engine.until_idle();
    assert_eq!(db.number("TABLE totals"), 20 + sent as u64);
    assert_eq!(engine.metric("webhooks_processed_total", &["retry"]), 0);
}
