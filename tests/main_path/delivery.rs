//! Fan-out, retries, dead letters, and what a handler can see.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn handlers_of_one_event_succeed_and_fail_apart_and_a_resend_changes_neither() {
    let db = Postgres::start();
    let engine = Engine::start(
        &db.url(),
        &[
            GUEST.replace("handlers.guest", "handlers.a"),
            GUEST.replace("handlers.guest", "handlers.b"),
        ]
        .concat(),
    );
    let steps_for = json!({ "b": [{ "fail_until_attempt": 5 }] });
    let webhook = Webhook::stripe(json!({ "id": "evt_1", "type": "test", "steps": [execute_effect()], "steps_for": steps_for }).to_string());
    engine.accept([webhook.clone()]);
    assert_eq!(engine.until_idle()["dead"], 1);

    engine.accept([webhook]);
    assert_eq!(engine.until_idle()["dead"], 1);
    assert_eq!(db.effects(), ["evt_1"]);
    assert_contains(engine.cli(&["show", "evt_1"]), "a resend does not revive a dead delivery");
    let dead = engine.json(&["dead"]);
    assert_eq!(
        (dead.len(), &dead[0]["handler"], &dead[0]["attempts"]),
        (1, &"b".into(), &3.into())
    );

    assert_eq!(engine.json(&["retry", "evt_1"])[0]["retried"], 1);
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(engine.json(&["retry", "--all", "--yes"])[0]["retried"], 0);
    assert_eq!(db.effects(), ["evt_1", "evt_1"]);
}

#[test]
fn in_one_batch_only_the_events_that_are_done_leave_writes() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let endings = [
        json!({ "log": "fine" }),
        json!({ "skip": "no need" }),
        json!({ "reject": "never" }),
        json!({ "retry": "not now" }),
    ];
    let write = |number: usize| {
        if number.is_multiple_of(3) { execute_effect() } else { queue_effect() }
    };
    let ids = ids(240);
    engine.run_together(
        "guest",
        ids.iter()
            .enumerate()
            .map(|(number, id)| event(id, &[write(number), endings[number % 4].clone()])),
    );

    assert_eq!(db.effects(), ids.iter().step_by(4).cloned().collect::<Vec<_>>());
    for (id, state, attempts) in [(0, "done", 1), (1, "skipped", 1), (2, "dead", 1), (3, "dead", 3)]
    {
        assert_eq!(
            (&engine.show(&ids[id])["state"], engine.attempts(&ids[id]).len()),
            (&state.into(), attempts)
        );
    }
    assert_eq!(db.number("SELECT count(*) FROM hookmoor.ledger"), 120);
    assert_eq!(engine.json(&["retry", "--all"])[0]["retried"], 120);
}

#[test]
fn a_backlog_goes_out_in_a_few_transactions() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), super::builtins::BOTH);
    engine.run_together("payments", ids(500).iter().map(|id| Webhook::payment(id)));
    assert_eq!(db.number("SELECT count(*) FROM payment_events"), 500);
    assert!(db.number("SELECT count(DISTINCT (xmin::text, cmin::text)) FROM payment_events") < 20);
}

#[test]
fn a_retrys_timer_and_a_pause_outlive_the_process() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    engine.accept([event("evt_1", &[json!({ "retry_after": 3_600 })])]);
    until("the first attempt", || engine.attempts("evt_1").len() == 1);
    let waiting = engine.show("evt_1");

    engine.restart();
    engine.accept([plain("evt_2")]);
    engine.until_status("evt_2", |status| status["pending"] == 1);
    assert_eq!(engine.show("evt_1"), waiting);

    engine.cli(&["pause", "guest"]);
    engine.restart();
    assert_contains(engine.cli(&["status"]), "since it is paused");
}

#[test]
fn sigterm_finishes_the_request_and_the_batch_in_progress() {
    use std::io::Write;
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    let mut sender = engine.connect();
    let running = event("evt_1", &[execute_effect(), execute("SELECT pg_sleep(1)")]);
    assert_eq!(sender.send(&running).unwrap().status, 200);
    let request = plain("evt_2").bytes();
    let (most, rest) = request.split_at(request.len() - 5);
    sender.0.write_all(most).unwrap();
    db.until("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");

    engine.signal(Signal::TERM);
    engine.until_logged(&["draining"]);
    sender.0.write_all(rest).unwrap();
    assert_eq!(sender.response().unwrap().status, 200);
    assert!(engine.wait().success());
    assert_eq!(db.effects(), ["evt_1"]);

    engine.restart();
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1", "evt_2"]);
    assert_eq!(engine.attempts("evt_1")[0]["outcome"], "done");
}

#[test]
fn an_attempt_that_shutdown_interrupts_is_not_a_failure() {
    let db = Postgres::start();
    db.run("CREATE TABLE naps AS SELECT 600 AS seconds");
    let mut engine = Engine::start(&db.url(), &format!("{GUEST}timeout = '10m'"));
    engine.accept([event(
        "evt_1",
        &[execute_effect(), execute("SELECT pg_sleep(seconds) FROM naps")],
    )]);
    db.until("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    engine.terminate();

    db.run("UPDATE naps SET seconds = 0; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    engine.restart();
    engine.until_idle();
    assert_eq!((db.effects(), engine.attempts("evt_1").len()), (vec!["evt_1".to_owned()], 1));
}

#[test]
fn a_handler_sees_the_request_but_not_its_credentials() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let sql = "INSERT INTO effects VALUES (concat_ws(' ', encode($1, 'escape'), $2 IS NULL, length($3), $4, $5, $6 IS NULL))";
    let attribute = |name| json!({ "attribute": name });
    let params = json!([{ "header": "X-Tenant" }, { "header": "authorization" }, "raw_body", attribute("provider"), attribute("attempt"), attribute("?")]);
    let webhook = event("evt_1", &[json!({ "execute": [sql, params] })])
        .with("x-tenant", "north")
        .with("authorization", "Bearer hush-hush");
    engine.accept([webhook.clone()]);
    engine.until_idle();

    assert_eq!(db.effects(), [format!("north t {} stripe 1 t", webhook.body.len())]);
    let holds = |text: &str| crate::upkeep::support::is_on_disk(&engine, text);
    assert!(holds("x-tenant") && !holds("hush-hush") && !holds(STRIPE_SECRET));
}

#[test]
fn deliveries_of_a_handler_that_has_left_the_config_wait_for_its_return() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("evt_1")]);
    engine.configure("");
    engine.restart();
    assert_contains(engine.cli(&["status"]), "waiting for the handler to return to the config");

    engine.configure(GUEST);
    engine.cli(&["reload"]);
    engine.cli(&["resume", "guest"]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
}
