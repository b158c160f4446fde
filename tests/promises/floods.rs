//! Hostile and heavy traffic. Honest senders are still served, in bounded memory.

use std::io::Write;
use std::thread;

use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

#[track_caller]
fn assert_memory_under(engine: &Engine, mebibytes: u64) {
    assert!(
        engine.peak_memory().is_none_or(|peak| peak < mebibytes),
        "{:?} MiB",
        engine.peak_memory()
    );
}

fn padded(id: &str, bytes: usize) -> Webhook {
    Webhook::stripe(json!({ "id": id, "type": "test", "steps": [queue_effect()], "padding": "x".repeat(bytes) }).to_string())
}

#[test]
fn five_hundred_stalled_uploads_starve_no_one() {
    let limit = getrlimit(Resource::Nofile);
    let _ =
        setrlimit(Resource::Nofile, rustix::process::Rlimit { current: limit.maximum, ..limit });
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    // Some declare their size, and some hide it in order to fill the share for small bodies.
    let declared =
        [plain("evt_x").head(&format!("content-length: {}", 25 << 20)), vec![b' '; 1_500_000]]
            .concat();
    let chunked = [
        plain("evt_x").head("transfer-encoding: chunked"),
        b"1900000\r\n".to_vec(),
        vec![b' '; 250_000],
    ]
    .concat();
    let stall = |start: &Vec<u8>| {
        let mut connection = engine.connect();
        connection.0.write_all(start).unwrap();
        connection
    };
    let mut stalled: Vec<_> = [declared, chunked].iter().cycle().take(500).map(stall).collect();

    engine.accept([plain("evt_1"), padded("evt_2", 5 << 20), plain("evt_3")]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1", "evt_2", "evt_3"]);
    // They have sent 417 MiB. What stays in memory is the HTTP server's buffer for each connection.
    assert_memory_under(&engine, 380);

    assert_eq!(stalled[0].response().unwrap().status, 503);
    assert_contains(engine.cli(&["rejections"]), "the body stalled");
    assert_eq!(engine.status()["events"], 3);
}

#[test]
fn a_body_over_the_limit_is_refused_before_it_is_read() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let mut connection = engine.connect();
    connection
        .0
        .write_all(&plain("evt_1").head(&format!("content-length: {}", (25 << 20) + 1)))
        .unwrap();
    assert_eq!(connection.response().unwrap().status, 413);
}

#[test]
fn floods_of_forgeries_paths_and_types_leave_the_metrics_and_the_rejections_bounded() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &GUEST.replace("stripe", "github"));
    let flood = |count: usize, status: u16, make: &(dyn Fn(usize) -> Webhook + Sync)| {
        thread::scope(|scope| {
            for first in 0..8 {
                let mut connection = engine.connect();
                scope.spawn(move || {
                    for number in (first..count).step_by(8) {
                        assert_eq!(connection.send(&make(number)).unwrap().status, status);
                    }
                });
            }
        });
    };
    flood(5_000, 401, &|_| plain("evt_1").signed_by_stripe("whsec_guess", unix_now()));
    flood(10_000, 404, &|number| Webhook::get(&format!("/probe/token{number}")));
    flood(10_000, 200, &|number| {
        Webhook::github(&format!("kind{number}"), &number.to_string(), "{}")
    });
    engine.until_idle();

    let metrics = engine.metrics();
    assert!(metrics.lines().count() < 1_200, "{}", metrics.lines().count());
    assert!(!metrics.contains("token") && !engine.log().contains("/probe/"));
    assert_eq!(engine.metric("webhooks_received_total", &[]), 10_000);
    assert_eq!(engine.metric("webhooks_rejected_total", &["unknown_path"]), 10_000);
    assert_eq!(engine.json(&["rejections", "--limit", "100000"]).len(), 400);
    assert_memory_under(&engine, 200);
}

#[test]
fn deep_nesting_is_stored_and_fails_only_its_own_event() {
    let db = Postgres::start();
    let config = "[handlers.keep]\nsource = 'stripe'\nevents = ['*']\nmodule = 'builtin:sql'\nretry.attempts = 1\nsettings.statement = 'INSERT INTO effects VALUES ($2, jsonb_typeof($1))'";
    let engine = Engine::start(&db.url(), config);
    let deep =
        format!(r#"{{"deep": {}{}, "id": "evt_deep"}}"#, "[".repeat(500_000), "]".repeat(500_000));
    engine.run_together("keep", [plain("evt_1"), Webhook::stripe(deep.clone()), plain("evt_2")]);
    assert_eq!(db.effects(), ["evt_1", "evt_2"]);
    assert_contains(engine.cli(&["show", "evt_deep"]), "stack depth limit exceeded");
    assert!(engine.cli(&["show", "evt_deep", "--raw"]) == deep);
}

/// `soak` has the same at full size, with its timings.
#[test]
fn a_bulk_edit_behind_a_slow_handler_takes_no_memory_and_holds_up_no_other_source() {
    let db = Postgres::start();
    let slow = "[handlers.slow]\nsource = 'github'\nevents = ['*']\nmodule = 'builtin:sql'\nsettings.statement = 'SELECT pg_sleep(0.2)'\n";
    let engine = Engine::start(&db.url(), &[GUEST, slow].concat());
    let body = json!({ "description": "lorem ipsum ".repeat(4_200) }).to_string();
    thread::scope(|scope| {
        for sender in 0..200 {
            let (engine, body) = (&engine, &body);
            scope.spawn(move || {
                engine.accept((0..30).map(|number| {
                    Webhook::github("edit", &format!("{sender}_{number}"), body.clone())
                }));
            });
        }
    });
    engine.accept([plain("evt_1")]);
    db.until("SELECT count(*) = 1 FROM effects");
    // 300 MB of it is waiting.
    assert!(engine.status()["pending"].as_u64().unwrap() > 5_000);
    assert_memory_under(&engine, 200);
}
