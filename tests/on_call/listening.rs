//! Case 2's second half. `promises::deployments` has the first, in which no connection is refused.

use jiff::Timestamp;

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn status_names_the_interval_in_which_nothing_was_listening() {
    let mut engine = Project::new("postgres://127.0.0.1:1/none", "").start();
    assert_eq!(engine.status()["not_listening"], serde_json::json!([]));
    // No event comes, so only the heartbeat can tell that the engine was still there.
    let alive_at = Timestamp::now();
    until("two beats", || {
        let pulse = parsed(&engine.api(Webhook::get("/api/pulse?minutes=1")));
        let later =
            pulse["points"].as_array().unwrap().iter().filter(|it| time(&it["at"]) > alive_at);
        later.count() >= 2
    });

    engine.kill();
    let refused_at = Timestamp::now();
    assert!(Connection::open(engine.intake).is_err());
    engine.restart();
    let crash = engine.status()["not_listening"][0].clone();
    assert_eq!(crash["cause"], "crashed");
    assert!(
        [alive_at, time(&crash["from"]), refused_at, time(&crash["to"])].is_sorted(),
        "{crash}"
    );

    engine.accept([plain("evt_1")]);
    engine.terminate();
    engine.restart();
    let gaps = engine.status()["not_listening"].clone();
    assert_eq!((&gaps[0]["cause"], &gaps[1]), (&"stopped".into(), &crash));
    let interval = format!("from {} to {}", crash["from"], crash["to"]).replace('"', "");
    assert_contains(engine.cli(&["status"]), &interval);
    assert_contains(engine.cli_error(&["show", "evt_lost"]), &interval);
}
