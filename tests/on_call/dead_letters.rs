//! `dead`, `retry` and `dismiss`.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

/// Six events that fail until the table `orders` has a row, and two that never work.
fn with_dead_letters(db: &Postgres) -> Engine {
    db.run(
        "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE refunds (of int REFERENCES orders)",
    );
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept((1..=6).map(|n| {
        let steps = [execute(&format!("INSERT INTO refunds VALUES ({n})")), queue_effect()];
        about(&format!("r{n}"), if n <= 4 { "refund" } else { "dispute" }, &format!("k{n}"), &steps)
    }));
    engine.accept(
        (1..=2).map(|n| event(&format!("u{n}"), &[json!({ "reject": format!("no user u_{n}") })])),
    );
    assert_eq!(engine.until_idle()["dead"], 8);
    engine
}

fn counts(engine: &Engine, filters: &[&str]) -> Vec<Value> {
    let causes = engine.json(&[&["dead", "--by-cause"], filters].concat());
    causes.iter().map(|cause| cause["count"].clone()).collect()
}

#[test]
fn dead_letters_group_by_cause_and_are_retried_by_the_same_filters() {
    let db = Postgres::start();
    let engine = with_dead_letters(&db);
    let causes = engine.json(&["dead", "--by-cause"]);
    assert_eq!(counts(&engine, &[]), [6, 2]);
    assert_eq!((&causes[1]["reason"], &causes[1]["example"]), (&"no user …".into(), &"u2".into()));
    assert_eq!(counts(&engine, &["--type", "refund"]), [4]);
    let cause = causes[0]["cause"].as_str().unwrap();
    assert_contains(engine.cli(&["dead"]), &format!("hookmoor retry --cause {cause}"));
    assert_eq!(listed(&engine, &["dead", "--cause", cause, "--limit", "2"]), "r6 r5");

    db.run("INSERT INTO orders SELECT generate_series(1, 6)");
    assert_eq!(engine.cli(&["retry", "--all", "--dry-run"]), "would retry 8 dead deliveries\n");
    assert_eq!(engine.try_cli(&["retry"]).code, Some(2));
    assert_eq!(engine.json(&["retry", "--cause", cause, "--type", "dispute"])[0]["retried"], 2);
    assert_eq!(engine.until_idle()["dead"], 6);
    assert_eq!(
        (db.effects(), counts(&engine, &[])),
        (vec!["r5".into(), "r6".into()], vec![4.into(), 2.into()])
    );
}

#[test]
fn a_rate_spreads_a_retry_oldest_first_even_across_a_restart() {
    let db = Postgres::start();
    let mut engine = with_dead_letters(&db);
    db.run("INSERT INTO orders SELECT generate_series(1, 6)");
    let retried = engine.json(&["retry", "--type", "refund", "--rate", "2/h"]).remove(0);
    engine.restart();
    engine.until_status("the first to run", |status| status["pending"] == 3);

    assert_eq!(db.effects(), ["r1"]);
    let due = |id| time(&engine.show(id)["deliveries"][0]["next_attempt_at"]);
    assert_eq!(due("r4").duration_since(due("r2")).as_mins(), 60);
    assert_eq!(time(&retried["last_due_at"]).duration_since(due("r4")).as_mins(), 0);
}

#[test]
fn a_dismissed_letter_stops_counting_and_can_be_brought_back() {
    let db = Postgres::start();
    let engine = with_dead_letters(&db);
    assert_eq!(engine.json(&["dismiss", "--containing", "refunds"])[0]["dismissed"], 6);
    assert_eq!((&engine.status()["dead"], counts(&engine, &[])), (&2.into(), vec![2.into()]));
    assert_eq!(engine.json(&["retry", "--all", "--dry-run"])[0]["matched"], 2);
    assert_contains(engine.cli_error(&["retry", "--state", "done"]), "hookmoor replay");

    db.run("INSERT INTO orders SELECT generate_series(1, 6)");
    assert_eq!(engine.json(&["retry", "r1"])[0]["retried"], 1);
    assert_eq!(engine.json(&["retry", "--state", "dismissed"])[0]["retried"], 5);
    engine.until_idle();
    assert_eq!(db.effects(), ["r1", "r2", "r3", "r4", "r5", "r6"]);
}
