//! Metrics, logs and the admin port.

use serde_json::{Value, json};

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn metrics_count_events_attempts_and_the_backlog() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("evt_1"), plain("evt_1"), event("evt_2", &[json!({ "retry": "no" })])]);
    let labels = ["source=\"stripe\"", "event_type=\"test\""];
    assert_eq!(engine.metric("webhooks_received_total", &labels), 2);
    assert_eq!(engine.metric("webhook_queue_depth", &labels[..1]), 2);
    let age = "webhook_oldest_pending_age_seconds{source=\"stripe\",handler=\"guest\"} ";
    until("the backlog to age", || {
        engine.metrics().contains(age) && !engine.metrics().contains(&format!("{age}0\n"))
    });

    engine.cli(&["resume", "guest"]);
    engine.until_idle();
    let processed = ["success", "retry", "dead_lettered"]
        .map(|status| engine.metric("webhooks_processed_total", &[labels[0], labels[1], status]));
    assert_eq!(processed, [1, 2, 1]);
    assert_eq!(engine.metric("webhook_processing_duration_seconds_count", &labels), 4);
    assert_eq!(engine.metric("webhook_queue_depth", &[]), 0);
    assert_contains(engine.metrics(), &format!("{age}0\n"));
}

#[test]
fn logs_are_json_and_every_line_about_an_event_has_its_id() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    let failing = event("evt_2", &[json!({ "retry": "no" })]);
    engine.accept([event("evt_1", &[json!({ "log": "one\ntwo" })]), failing.clone(), failing]);
    engine.until_logged(&["dead;"]);
    engine.terminate();

    let lines: Vec<Value> =
        engine.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let about = |message: &str| {
        let matching =
            lines.iter().filter(|line| line["message"].as_str().unwrap().starts_with(message));
        matching.map(|line| line["event_id"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([about("done"), about("the handler logged")], [["evt_1"], ["evt_1"]]);
    assert_eq!([about("failed"), about("dead"), about("a duplicate")].concat(), ["evt_2"; 4]);
    assert!(!engine.log().contains(STRIPE_SECRET));
}

#[test]
fn the_api_needs_the_token_and_the_probes_do_not() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(engine.admin(&Webhook::get(path)).status, 200);
        assert_eq!(engine.post(&Webhook::get(path)), 404);
    }
    for request in [Webhook::get("/api/status"), Webhook::unsigned("/api/handlers/guest/pause", "")]
    {
        assert_eq!(engine.admin(&request).status, 401);
        assert_eq!(engine.admin(&request.clone().with("authorization", "Bearer ")).status, 401);
        assert_eq!(engine.api(request).status, 200);
    }
    assert_eq!(engine.api(Webhook::unsigned("/api/retry", "{}")).status, 400);
    assert_contains(engine.api(Webhook::get("/api/events?state=gone")).text(), "`dead`");
}
