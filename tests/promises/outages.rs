//! Postgres goes away in every way that it can, and none of it is the events' fault.

use std::process::Command;

use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

/// One failure would be fatal, so any attempt that an outage spends shows as a dead letter.
const FRAGILE: &str = "[handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\nretry.attempts = 1\ntimeout = '2s'\n";

fn send(engine: &Engine, ids: &[String]) {
    engine.accept(ids.iter().enumerate().map(|(number, id)| {
        event(id, &[if number % 2 == 0 { queue_effect() } else { execute_effect() }])
    }));
}

#[track_caller]
fn assert_each_applied_once(engine: &Engine, db: &Postgres, ids: &[String]) {
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(db.effects(), ids);
}

/// `set_up(false)` causes the outage, and `set_up(true)` ends it.
#[track_caller]
fn rides_out(db: &mut Postgres, url: &str, reason: &str, set_up: impl Fn(&mut Postgres, bool)) {
    let (engine, ids) = (Engine::start(url, FRAGILE), ids(300));
    send(&engine, &ids[..100]);
    set_up(db, false);
    send(&engine, &ids[100..]);
    let status = engine.until_status(reason, |status| {
        status["databases"][0]["reason"].as_str().is_some_and(|it| it.contains(reason))
    });
    assert!(status["pending"].as_u64().unwrap() >= 200);
    assert_eq!(engine.admin(&Webhook::get("/readyz")).status, 200);
    assert_contains(engine.cli(&["show", &ids[299]]), "waiting for the database `default`");

    set_up(db, true);
    assert_each_applied_once(&engine, db, &ids);
}

#[test]
fn postgres_stopped() {
    let mut db = Postgres::start();
    let url = db.url();
    rides_out(&mut db, &url, "refused", |db, up| if up { db.restart() } else { db.stop() });
}

#[test]
fn postgres_read_only() {
    let mut db = Postgres::start();
    let url = db.url();
    rides_out(&mut db, &url, "read-only", |db, up| {
        db.run(&format!("ALTER SYSTEM SET default_transaction_read_only = {}", !up));
        db.run("SELECT pg_reload_conf()");
        db.until(&format!("current_setting('default_transaction_read_only')::bool = {}", !up));
    });
}

#[test]
fn postgres_out_of_connections_and_then_with_only_one() {
    let mut db = Postgres::start();
    db.run("CREATE ROLE app LOGIN PASSWORD 'app'; GRANT CREATE ON DATABASE postgres TO app; GRANT ALL ON effects TO app");
    let url = format!("postgres://app:app@{}/postgres", db.address());
    rides_out(&mut db, &url, "53300", |db, up| {
        db.run(&format!("ALTER ROLE app CONNECTION LIMIT {}", u8::from(up)));
        db.run(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'app'",
        );
    });
}

#[test]
fn postgres_silently_dropping_traffic() {
    let mut db = Postgres::start();
    let proxy = Proxy::to(db.address());
    let url = db.url_via(proxy.port);
    rides_out(&mut db, &url, "within", |_, up| proxy.set_silent(!up));
}

#[test]
fn silence_in_the_middle_of_a_handlers_statement_is_an_outage_and_no_timeout() {
    let db = Postgres::start();
    let proxy = Proxy::to(db.address());
    let engine = Engine::start(&db.url_via(proxy.port), FRAGILE);
    engine.accept([event("evt_1", &[execute_effect(), execute("SELECT pg_sleep(1.2)")])]);
    db.until("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    // Only the connections that are open now stay silent.
    proxy.set_silent(false);
    engine.until_logged(&["the database is away", "no answer"]);
    assert_each_applied_once(&engine, &db, &["evt_1".to_owned()]);
}

#[test]
fn the_connection_cut_before_during_and_after_commit() {
    let db = Postgres::start();
    let proxy = Proxy::to(db.address());
    let (engine, ids) = (Engine::start(&db.url_via(proxy.port), FRAGILE), ids(60));
    for (cut, ids) in [Cut::Before, Cut::During, Cut::After].into_iter().zip(ids.chunks(20)) {
        proxy.cut_next_commit(cut);
        engine.run_together("guest", ids.iter().map(|id| plain(id)));
    }
    assert_eq!(proxy.cuts(), 3);
    assert_each_applied_once(&engine, &db, &ids);
    assert_eq!(
        [&engine.attempts(&ids[0])[0]["outcome"], &engine.attempts(&ids[40])[0]["outcome"]],
        ["done", "already_applied"]
    );
}

#[test]
fn the_engine_starts_while_postgres_is_down() {
    let mut db = Postgres::start();
    db.stop();
    let (engine, ids) = (Engine::start(&db.url(), FRAGILE), ids(10));
    send(&engine, &ids);
    db.restart();
    assert_each_applied_once(&engine, &db, &ids);
}

#[test]
fn after_a_restore_the_lost_effects_are_applied_again_once() {
    let mut db = Postgres::start();
    let (mut engine, ids) = (Engine::start(&db.url(), FRAGILE), ids(90));
    let (cluster, backup) = (db.server.cluster(), db.server.cluster().with_file_name("backup"));
    let copy = |db: &mut Postgres, from, to| {
        db.stop();
        let _ = std::fs::remove_dir_all(to);
        assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
        db.restart();
    };
    send(&engine, &ids[..30]);
    engine.until_idle();
    copy(&mut db, &cluster, &backup);
    send(&engine, &ids[30..60]);
    engine.until_idle();

    // Once with the engine idle, so that no new event can be what shows the loss.
    copy(&mut db, &backup, &cluster);
    assert_eq!(engine.until_logged(&["Postgres has lost commits"])["deliveries"], 30);
    assert_each_applied_once(&engine, &db, &ids[..60]);

    engine.kill();
    copy(&mut db, &backup, &cluster);
    engine.restart();
    send(&engine, &ids[60..]);
    assert_each_applied_once(&engine, &db, &ids);
}

#[test]
fn a_restore_that_drops_no_connection_is_noticed_by_the_next_batch() {
    let db = Postgres::start();
    let (engine, ids) = (Engine::start(&db.url(), FRAGILE), ids(20));
    send(&engine, &ids[..10]);
    engine.until_idle();
    db.run("TRUNCATE effects, hookmoor.ledger, hookmoor.marks");
    send(&engine, &ids[10..]);
    assert_each_applied_once(&engine, &db, &ids);
}

#[test]
fn deliveries_wait_for_a_missing_table_column_or_grant_while_others_go_on() {
    let db = Postgres::start();
    db.run("CREATE ROLE app LOGIN PASSWORD 'app'; GRANT CREATE ON DATABASE postgres TO app; GRANT ALL ON effects TO app");
    let engine = Engine::start(&format!("postgres://app:app@{}/postgres", db.address()), FRAGILE);
    let needs = [
        (json!({ "log": "nothing" }), "", ""),
        (
            upsert("later", &json!([]), &json!([["id", "id"]]), &json!("keep")),
            r#"relation "later" does not exist"#,
            "CREATE TABLE later (id text); GRANT ALL ON later TO app",
        ),
        (
            execute("SELECT extra FROM effects LIMIT 0"),
            r#"column "extra" does not exist"#,
            "ALTER TABLE effects ADD extra int",
        ),
        (
            execute("DELETE FROM seen"),
            "permission denied for table seen",
            "GRANT ALL ON seen TO app",
        ),
    ];
    let ids = ids(120);
    engine.accept(
        ids.iter()
            .zip(needs.iter().cycle())
            .map(|(id, (step, ..))| event(id, &[queue_effect(), step.clone()])),
    );

    // The last first, so that a cause that stays does not hide one that is mended.
    for (waiting, (_, cause, migration)) in [90, 60, 30].into_iter().zip(needs.iter().rev()) {
        engine.until_status(cause, |status| {
            status["pending"] == waiting && status["handlers"][0]["blocked"] == waiting
        });
        assert_contains(
            engine.cli(&["status"]),
            &format!("waiting for a migration or a grant: {cause}"),
        );
        db.run(migration);
    }
    assert_each_applied_once(&engine, &db, &ids);
}

#[test]
fn an_event_that_kills_its_own_connection_steps_aside_for_the_others() {
    let db = Postgres::start();
    let (engine, ids) = (Engine::start(&db.url(), FRAGILE), ids(50));
    engine.accept([event(
        "evt_bad",
        &[execute_effect(), execute("SELECT pg_terminate_backend(pg_backend_pid())")],
    )]);
    send(&engine, &ids);
    engine.until_status("the others", |status| status["pending"] == 1);
    assert_eq!(db.effects(), ids);
    until("it to say why", || engine.cli(&["show", "evt_bad"]).contains("57P01"));
}
