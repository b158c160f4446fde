//! The inbox's database: its absence, and its schema.

use super::*;
use crate::harness::script::{GUEST, plain};

#[test]
fn senders_get_503_while_the_inbox_is_away_but_not_while_only_the_handlers_database_is() {
    let (mut inbox, mut db) = (Postgres::empty(), Postgres::start());
    inbox.stop();
    let engine = node_at(&inbox.url(), &db.url(), "n0", GUEST).launch(&["serve"]);
    let ready = || engine.admin(&Webhook::get("/readyz")).status == 200;
    for id in ["evt_1", "evt_2"] {
        let refused = engine.send(&plain(id));
        assert!(refused.status == 503 && refused.header("retry-after").is_some());
        until("it to say so", || !ready());
        assert_contains(engine.cli_error(&["status"]), "the inbox's database is away");
        inbox.restart();
        until("it to resume", ready);
        engine.accept([plain(id)]);
        engine.until_idle();
        inbox.stop();
    }

    inbox.restart();
    db.stop();
    until("it to resume", || engine.post(&plain("evt_3")) == 200);
    db.restart();
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1", "evt_2", "evt_3"]);
}

#[test]
fn a_200_survives_a_crash_of_a_postgres_that_is_set_not_to_sync() {
    let mut db = Postgres::start();
    for setting in
        ["synchronous_commit = off", "wal_writer_delay = '10s'", "wal_writer_flush_after = '1GB'"]
    {
        db.run(&format!("ALTER SYSTEM SET {setting}"));
    }
    db.restart();
    let engine = node(&db, "n0", "node.role = 'receive'").start();
    let flushed = "SELECT pg_current_wal_flush_lsn()";
    for id in ["evt_1", "evt_2", "evt_3"] {
        let before = db.run("SELECT pg_current_wal_insert_lsn()").remove(0);
        engine.accept([plain(id)]);
        assert_eq!(db.run(&format!("SELECT ({flushed}) > '{before}'")), ["t"]);
    }
}

#[test]
fn nodes_that_start_at_once_make_one_schema_and_a_newer_one_is_refused() {
    let db = Postgres::start();
    let nodes = std::thread::scope(|scope| {
        let db = &db;
        ["a", "b", "c", "d"]
            .map(|name| scope.spawn(move || node(db, name, GUEST).start()))
            .map(|it| it.join().unwrap())
    });
    assert!(nodes.iter().all(|node| !node.log().contains("ERROR")));
    assert_eq!(db.run("SELECT format FROM hookmoor_inbox.head"), ["1"]);
    assert_eq!(nodes[0].json(&["handler", "list", "guest"]).len(), 1);

    db.run("UPDATE hookmoor_inbox.head SET format = 99");
    let readiness = || nodes[0].admin(&Webhook::get("/readyz")).text();
    until("a running node to notice", || readiness().contains("has format 99"));
    for command in ["serve", "check"] {
        let refused = node(&db, "old", GUEST).try_cli(&[command]);
        assert_eq!(refused.code, Some(1));
        assert_contains(
            refused.stderr + &String::from_utf8_lossy(&refused.stdout),
            "has format 99",
        );
    }
}

#[test]
fn a_role_needs_a_shared_inbox() {
    let project = Project::new("postgres://127.0.0.1:1/none", "node.role = 'receive'\n[inbox]");
    assert_contains(project.cli_error(&["serve"]), "give [inbox] a `url`");
}

#[test]
fn a_pooler_is_refused() {
    let db = Postgres::start();
    let pooler = PgBouncer::before(&db);
    assert_contains(
        node_at(&pooler.url, &db.url(), "n0", "").cli_error(&["serve"]),
        "leads to a pooler",
    );
}

#[test]
fn a_connection_that_was_dropped_while_idle_costs_no_request() {
    let db = Postgres::start();
    let engine = node(&db, "n0", "").start();
    engine.accept([plain("evt_1")]);
    db.run("SELECT pg_terminate_backend(pid, 5000), pg_sleep(0.1) FROM pg_stat_activity WHERE query = 'COMMIT'");
    engine.accept([plain("evt_2")]);
}

#[test]
fn a_commit_that_the_node_has_given_up_on_does_not_keep_its_key_from_the_resend() {
    let db = Postgres::start();
    let engine = node(&db, "n0", "").start();
    db.run(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('public.tries') = 1 THEN PERFORM pg_sleep(3600); END IF; RETURN NULL;
         END $$;
         CREATE TRIGGER stall AFTER INSERT ON hookmoor_inbox.keys EXECUTE FUNCTION stall()",
    );
    assert_eq!(engine.post(&plain("evt_1")), 503);
    until("the resend to be stored", || engine.post(&plain("evt_1")) == 200);
}

#[test]
fn statements_that_were_planned_for_small_tables_do_not_read_all_of_full_ones() {
    const STORED: u64 = 400;
    let db = Postgres::start();
    db.run("ALTER SYSTEM SET autovacuum = off");
    db.run("SELECT pg_reload_conf()");
    let mut engine = node(&db, "n0", GUEST).start();
    let run_and_find = |id: String| {
        engine.accept([plain(&id)]);
        engine.until_idle();
        engine.show(&id);
    };
    run_and_find("first".into());
    db.run("VACUUM ANALYZE");
    (0..3).for_each(|n| run_and_find(format!("early_{n}")));
    engine.accept((0..STORED).map(|n| Webhook::github("push", &n.to_string(), "{}")));
    (0..10).for_each(|n| run_and_find(format!("late_{n}")));

    // A session reports its counts as it ends.
    engine.terminate();
    db.until("NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE 'hookmoor%')");
    let most = "SELECT max(idx_tup_read) FROM pg_stat_user_indexes WHERE relname IN ('events', 'keys', 'requests')";
    assert!(db.number(most) < 5 * STORED, "{} entries were read", db.number(most));
}
