//! Whatever a handler does with one event, that event fails alone and leaves no write.

use serde_json::{Value, json};

use crate::harness::script::*;
use crate::harness::*;

/// Any attempt that an innocent event spends makes it a dead letter.
const CONFIG: &str = "[handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\nretry.attempts = 1\nmemory = '64 MiB'\n";

const TRAPS: &str = "
    CREATE TABLE parents (id text PRIMARY KEY);
    CREATE TABLE children (parent text REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE numbers (n int)";

/// Each case writes, then misbehaves, in a batch with good events on both sides.
fn each_fails_alone(db: &Postgres, url: &str, timeout: &str, cases: &[(Value, &str)]) {
    db.run(TRAPS);
    let engine = Engine::start(url, &format!("{CONFIG}timeout = '{timeout}'"));
    let good = ids(cases.len() * 4);
    let webhooks =
        cases.iter().enumerate().zip(good.chunks(4)).flat_map(|((number, (step, _)), good)| {
            let bad =
                event(&format!("bad_{number}"), &[queue_effect(), execute_effect(), step.clone()]);
            [
                event(&good[0], &[execute_effect()]),
                plain(&good[1]),
                bad,
                plain(&good[2]),
                event(&good[3], &[execute_effect()]),
            ]
        });
    engine.run_together("guest", webhooks);

    assert_eq!(db.effects(), good);
    assert_eq!(engine.status()["dead"], cases.len());
    for (number, (_, reason)) in cases.iter().enumerate() {
        assert_contains(
            engine.attempts(&format!("bad_{number}"))[0]["detail"].as_str().unwrap(),
            reason,
        );
    }
    assert!(
        engine.peak_memory().is_none_or(|mebibytes| mebibytes < 500),
        "{:?}",
        engine.peak_memory()
    );
}

pub fn bad_sql_fails_alone(db: &Postgres, url: &str) {
    let insert =
        |table, column, value| upsert(table, &json!([]), &json!([[column, value]]), &json!("keep"));
    each_fails_alone(
        db,
        url,
        "30s",
        &[
            (execute("/* harmless */ COMMIT"), "the engine commits for it"),
            (execute("SELECT 1; COMMIT"), "one statement"),
            (execute("SET synchronous_commit = off"), "may run only SELECT"),
            (
                execute("SELECT set_config('search_path', 'nowhere', false)"),
                "may not change session settings",
            ),
            (
                json!({ "execute_ignoring_errors": "SELECT 1 / 0" }),
                "division by zero (SQLSTATE 22012)",
            ),
            (execute("SELECT $1"), "uses $1, but 0 parameters were given"),
            (
                json!({ "query": ["SELECT repeat('x', 10000) AS v FROM generate_series(1, 1000000)", []] }),
                "the result is over 32 MiB",
            ),
            (insert("numbers", "n", json!({ "integer": 2_160_748_434_u64 })), "22003"),
            (insert("children", "parent", json!("id")), "23503"),
            (json!({ "retry": "it changed its mind" }), "it changed its mind"),
        ],
    );
}

#[test]
fn bad_sql() {
    let db = Postgres::start();
    bad_sql_fails_alone(&db, &db.url());
}

#[test]
fn panics_and_greed() {
    let db = Postgres::start();
    each_fails_alone(
        &db,
        &db.url(),
        "60s",
        &[
            (json!({ "panic": "no such customer" }), "no such customer"),
            (json!("recurse"), "call stack exhausted"),
            (json!("eat_memory"), "raise the handler's `memory`"),
            (json!("flood_logs"), "log less"),
            (json!("queue_endless_rows"), "write fewer"),
            (json!("snoop"), "[] [] []"),
        ],
    );
}

#[test]
fn loops_and_sleeps() {
    let db = Postgres::start();
    each_fails_alone(
        &db,
        &db.url(),
        "1500ms",
        &[
            (
                json!("loop"),
                "it ran for over 1.5s; make it faster, or raise the handler's `timeout`",
            ),
            (json!("sleep"), "it ran for over 1.5s"),
            (execute("SELECT pg_sleep(3600)"), "make the statement faster"),
        ],
    );
}

#[test]
fn a_statement_that_shrugs_off_its_timeout_is_terminated() {
    let db = Postgres::start();
    db.run("CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS
            'BEGIN LOOP BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN END; END LOOP; END'");
    each_fails_alone(
        &db,
        &db.url(),
        "1s",
        &[(execute("SELECT stubborn()"), "ran past the time limit")],
    );
    db.until("SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
}

#[test]
fn an_event_that_is_merely_slow_or_meets_a_used_instance_spends_no_attempt() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), CONFIG);
    let slow = event("evt_2", &[execute_effect(), execute("SELECT pg_sleep(1.2)")]);
    let picky = event("evt_4", &[queue_effect(), json!("panic_unless_fresh")]);
    engine.run_together("guest", [plain("evt_1"), slow, plain("evt_3"), picky, plain("evt_5")]);
    assert_eq!(db.effects(), ["evt_1", "evt_2", "evt_3", "evt_4", "evt_5"]);
}

#[test]
fn what_a_function_does_to_the_session_ends_with_the_batch() {
    let db = Postgres::start();
    db.run("CREATE FUNCTION meddle() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                SET synchronous_commit = off; SET search_path = nowhere; SET ROLE pg_monitor; PERFORM pg_advisory_lock(7);
            END $$");
    let engine = Engine::start(&db.url(), &format!("{CONFIG}concurrency = 1"));
    let look = execute(
        "INSERT INTO effects VALUES (current_setting('synchronous_commit') || ' ' || current_user)",
    );
    engine.run_together("guest", [event("evt_1", &[execute("SELECT meddle()")])]);
    engine.run_together("guest", [event("evt_2", &[look])]);
    assert_eq!(db.effects(), ["on postgres"]);
    assert_eq!(db.number("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0);
}

#[test]
fn acks_and_other_handlers_go_on_while_one_loops_on_every_lane() {
    let db = Postgres::start();
    let stuck = "[handlers.stuck]\nsource = 'github'\nevents = ['*']\nmodule = 'guest.wasm'\ntimeout = '1h'\n";
    let engine = Engine::start(&db.url(), &[CONFIG, stuck].concat());
    for lane in 1..=4 {
        let steps = json!({ "steps": [{ "print": format!("stuck on lane {lane}\n") }, "loop"] });
        engine.accept([Webhook::github("test", &format!("loop_{lane}"), steps.to_string())]);
        assert_eq!(
            engine.until_logged(&[&format!("stuck on lane {lane}")])["event_id"],
            format!("loop_{lane}")
        );
    }
    let ids = ids(200);
    engine.accept(ids.iter().map(|id| event(id, &[execute_effect()])));
    engine.until_status("the others", |status| status["pending"] == 4);
    assert_eq!(db.effects(), ids);
}
