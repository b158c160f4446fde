//! Ordering keys and rates.

use super::*;
use crate::harness::script::{execute, ids, plain};

/// `gate()` returns once `opened` has a row. `ran` numbers events as they take effect.
const TABLES: &str = "
    CREATE TABLE opened (); CREATE TABLE ran (n serial, key text, id text);
    CREATE FUNCTION gate() RETURNS void LANGUAGE plpgsql AS
        $$ BEGIN WHILE NOT EXISTS (SELECT FROM opened) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$";
const AT_THE_GATE: &str = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
const OUT_OF_ORDER: &str = "SELECT count(*) FROM (SELECT id < lag(id) OVER (PARTITION BY key ORDER BY n) AS late FROM ran) it WHERE late";

fn start(config: &str) -> (Postgres, Engine) {
    let db = Postgres::start();
    db.run(TABLES);
    let engine = Engine::start(&db.url(), config);
    (db, engine)
}

fn noted(id: &str, key: &str, first: &[Value]) -> Webhook {
    let note = json!({ "execute": ["INSERT INTO ran (key, id) VALUES ($1, $2)", [{ "text": key }, "id"]] });
    keyed(id, key, &[first, &[note]].concat())
}

/// Case 11.
#[test]
fn events_about_one_object_never_overlap_while_others_run() {
    let (db, engine) = start(&guest_with("timeout = '5m'"));
    let create = || execute("INSERT INTO seen SELECT 'sub_1' WHERE NOT EXISTS (SELECT FROM seen)");
    engine.accept([keyed("evt_1", "sub_1", &[create(), execute("SELECT gate()")])]);
    db.until(AT_THE_GATE);
    engine.accept(["evt_2", "evt_3"].map(|id| keyed(id, "sub_1", &[create()])));
    engine.accept([noted("evt_4", "sub_2", &[])]);

    engine.until_state("evt_4", "done");
    assert_eq!(engine.status()["pending"], 3);
    db.run("INSERT INTO opened DEFAULT VALUES");
    engine.until_idle();
    assert_eq!(db.run("SELECT id FROM seen"), ["sub_1"]);
}

#[test]
fn each_key_keeps_its_order_across_lanes_and_crashes() {
    let (db, mut engine) = start(&guest_with("concurrency = 8"));
    let mut random = fastrand::Rng::with_seed(5);
    for ids in ids(3_000).chunks(1_000) {
        let event = |id: &String| {
            let dawdle = (random.u8(..50) == 0).then(|| execute("SELECT pg_sleep(0.06)"));
            noted(id, &format!("sub_{}", random.u8(..40)), dawdle.as_slice())
        };
        engine.accept(ids.iter().map(event));
        engine.restart();
    }
    engine.until_idle();
    assert_eq!(db.run("SELECT count(*), count(DISTINCT id) FROM ran"), ["3000|3000"]);
    assert_eq!(db.number(OUT_OF_ORDER), 0);
}

#[test]
fn an_event_too_slow_to_share_a_batch_is_not_overtaken() {
    let (db, engine) = start(GUEST);
    let slow = [execute("SELECT pg_sleep(1.2)")];
    let events = [("a", &[][..]), ("b", &slow), ("c", &[])];
    engine.run_together("guest", events.map(|(id, first)| noted(id, "sub_1", first)));
    assert_eq!(db.run("SELECT id FROM ran ORDER BY n"), ["a", "b", "c"]);
}

#[test]
fn a_long_backlog_behind_one_key_holds_up_no_other_and_keeps_its_order() {
    let (db, mut engine) = start(&guest_with("timeout = '5m'"));
    engine.accept([noted("evt_", "hot", &[execute("SELECT gate()")])]);
    db.until(AT_THE_GATE);
    engine.accept(ids(2_500).iter().map(|id| noted(id, "hot", &[])));
    engine.accept([noted("other", "cold", &[])]);
    engine.until_state("other", "done");
    assert_eq!(engine.status()["pending"], 2_501);

    engine.kill();
    db.run("INSERT INTO opened DEFAULT VALUES");
    engine.restart();
    engine.accept([noted("evt_last", "hot", &[])]);
    engine.until_idle();
    assert_eq!((db.number("SELECT count(*) FROM ran"), db.number(OUT_OF_ORDER)), (2_503, 0));
}

/// Case 13.
#[test]
fn a_child_that_waits_for_its_parent_does_not_block_it() {
    let config = guest_with("").replace(
        r#"attempts = 3, first = "10ms""#,
        r#"attempts = 1000, first = "50ms", max = "50ms""#,
    );
    let (db, engine) = start(&config);
    db.run("CREATE TABLE parents (id text PRIMARY KEY); CREATE TABLE children (parent text REFERENCES parents)");
    for parent in ["by_event", "by_app"] {
        engine.accept([keyed(
            parent,
            parent,
            &[execute(&format!("INSERT INTO children VALUES ('{parent}')"))],
        )]);
        until("a retry", || engine.attempts(parent).len() > 1);
        assert_contains(engine.last_reason(parent), "23503");
    }

    engine.accept([keyed(
        "evt_parent",
        "by_event",
        &[execute("INSERT INTO parents VALUES ('by_event')")],
    )]);
    db.run("INSERT INTO parents VALUES ('by_app')");
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(db.run("SELECT parent FROM children ORDER BY 1"), ["by_app", "by_event"]);
}

#[test]
fn under_strict_order_a_waiting_retry_holds_its_key_until_the_setting_goes() {
    let (db, mut engine) = start(&patient_guest_with("strict_order = true"));
    engine.cli(&["pause", "guest"]);
    engine
        .accept([noted("a", "sub_1", &[json!({ "retry": "not yet" })]), noted("b", "sub_1", &[])]);
    engine.cli(&["resume", "guest"]);
    until("the failure", || !engine.attempts("a").is_empty());
    engine.restart();
    engine.accept(ids(1_200).iter().map(|id| noted(id, "sub_1", &[])).chain([noted(
        "other",
        "sub_2",
        &[],
    )]));
    engine.until_state("other", "done");
    assert_eq!(db.run("SELECT id FROM ran"), ["other"]);

    engine.configure(&patient_guest_with(""));
    engine.cli(&["reload"]);
    engine.until_status("all but the retry", |status| status["pending"] == 1);
    assert_eq!(db.number(OUT_OF_ORDER), 0);
}

#[test]
fn under_strict_order_a_key_goes_on_once_its_event_is_done_or_dead() {
    let (db, engine) = start(&guest_with("strict_order = true"));
    let (flaky, doomed) = ([json!({ "fail_until_attempt": 3 })], [json!({ "retry": "never" })]);
    let events = [("a", &flaky[..]), ("b", &[]), ("c", &doomed), ("d", &[])];
    engine.run_together("guest", events.map(|(id, first)| noted(id, "sub_1", first)));
    assert_eq!(db.run("SELECT id FROM ran ORDER BY n"), ["a", "b", "d"]);
    let ended = |id| engine.attempts(id).last().unwrap()["at"].as_str().unwrap().to_owned();
    assert!(engine.attempts("c").len() == 3 && ended("c") <= ended("d"));
}

#[test]
fn a_rate_spaces_a_handlers_events_out() {
    let (db, engine) = start(&guest_with("rate = '20/s'"));
    let started = std::time::Instant::now();
    engine.run_together("guest", ids(21).iter().map(|id| plain(id)));
    assert!(started.elapsed().as_millis() >= 1_000, "a rate is a bound on any machine");
    assert_eq!(db.effects(), ids(21));

    engine.configure(&guest_with("rate = 'fast'"));
    assert_contains(engine.cli_error(&["reload"]), r#"write a rate like "10/s""#);
}

#[test]
fn many_handlers_share_a_bounded_number_of_connections() {
    let handler = |number| script::GUEST.replace("handlers.guest", &format!("handlers.h{number}"));
    let database = "[databases.default]\nurl = { env = 'DATABASE_URL' }\nmax_connections = 3\n";
    let (db, engine) = start(&(database.to_owned() + &(0..20).map(handler).collect::<String>()));
    engine.accept(ids(20).iter().map(|id| plain(id)));
    engine.until_idle();
    assert_eq!(db.effects().len(), 20 * 20);
    let held = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '% handlers'";
    assert!((1..=3).contains(&db.number(held)));
}
