//! Erasure, retention and their kin, from a node that does not lead.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::harness::script::{GUEST, event, plain};
use crate::upkeep::support::{answer, hold_at, in_background};

const EMAIL: &str = "ada@example.test";

#[test]
fn upkeep_says_what_is_left_to_postgres() {
    let db = Postgres::start();
    let [first, second] = nodes(&db, GUEST);
    let private = event("evt_1", &[json!({ "skip": format!("about {EMAIL}") })]);
    first.run_together("guest", [private, plain("evt_2")]);
    db.run("ANALYZE");
    let holding = format!(
        "SELECT (SELECT count(*) FROM hookmoor_inbox.requests),
                (SELECT count(*) FROM hookmoor_inbox.events WHERE position('{EMAIL}' IN record) > 0),
                (SELECT count(*) FROM pg_stats it WHERE position(encode('{EMAIL}', 'hex') IN it::text) > 0)"
    );
    assert_eq!(db.run(&holding), ["2|1|0"]);
    assert_contains(second.cli(&["erase", "--containing", EMAIL]), "VACUUM FULL");
    assert_contains(first.cli(&["show", "evt_1"]), "erased");
    assert_eq!(db.run(&holding), ["1|0|0"]);
    assert_contains(first.cli_error(&["backup", "copy.redb"]), "pg_dump --schema hookmoor_inbox");
    assert_contains(first.cli_error(&["restore", "copy.redb"]), "Postgres's own tools");
    assert_contains(first.cli(&["compact"]), "VACUUM FULL");

    first.cli(&["verify"]);
    db.run("DELETE FROM hookmoor_inbox.requests");
    assert_eq!(second.try_cli(&["verify"]).code, Some(1));
}

#[test]
fn erasures_take_turns_and_wait_for_another_nodes_attempt_which_is_not_logged() {
    let db = Postgres::start();
    let mut worker = node(&db, "back", GUEST).start();
    let [first, second] = nodes(&db, &format!("node.role = 'receive'\n{GUEST}"));
    first.accept([Webhook::github("push", "other", "{}")]);
    hold_at(&worker, "worker", || first.accept([event("running", &[json!({ "reject": EMAIL })])]));
    let mut earlier = in_background(&first, &["erase", "running"]);
    until("the event to be erased", || answer(&second, "running") == "erased");

    let mut later = second.api_stream(Webhook::unsigned("/api/erase", r#"{"ids":["other"]}"#));
    assert_contains(later.next().unwrap(), "waiting for a backup, compaction or erasure");
    assert_eq!(answer(&second, "other"), "unrouted");
    assert_contains(worker.cli(&["verify"]), "found 0 problems");
    assert!(earlier.try_wait().unwrap().is_none());

    worker.fault("hold-worker", false);
    assert!(earlier.wait().unwrap().success());
    assert_contains(later.last().unwrap(), r#""events":1"#);
    assert_eq!(second.attempts("running")[0]["detail"], "[erased]");
    worker.terminate();
    assert!(!worker.log().contains(EMAIL));
}

#[test]
fn the_leader_prunes_what_another_node_imports_without_delay() {
    let db = Postgres::start();
    let [leader, other] = nodes(&db, "");
    other.accept([plain("young")]);
    let mut old = other.json(&["export"]).remove(0);
    old["received_at"] =
        (Timestamp::now() - SignedDuration::from_hours(24 * 31)).to_string().into();
    (old["id"], old["dedup_keys"]) = (json!("old"), json!(["0".repeat(32)]));
    other.write("old.jsonl", old.to_string());
    other.cli(&["import", "old.jsonl"]);
    until("its body to expire", || answer(&leader, "old") == "expired");
    assert_eq!(answer(&leader, "young"), "unrouted");
}

#[test]
fn an_export_has_a_body_that_retention_removes_while_it_is_being_read() {
    let db = Postgres::start();
    let engine = node(&db, "n0", "").start();
    engine.accept([plain("evt_1")]);
    db.run("BEGIN; LOCK hookmoor_inbox.requests");
    let mut export = engine.api_stream(Webhook::unsigned("/api/export", ""));
    db.until(
        "pg_stat_clear_snapshot() IS NOT NULL AND EXISTS (
             SELECT FROM pg_stat_activity WHERE wait_event = 'relation' AND query LIKE '%packed%')",
    );
    db.run("DELETE FROM hookmoor_inbox.requests; COMMIT");
    let exported: Value = serde_json::from_str(&export.next().unwrap()).unwrap();
    assert_contains(exported["request"]["body"].as_str().unwrap(), "evt_1");
}
