//! The ledger's own lifetime, and what lies beyond it.

use jiff::{SignedDuration, Timestamp};

use super::support::stripe;
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn rows_go_after_90_days() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([plain("evt_1")]);
    engine.until_idle();
    db.run(
        "INSERT INTO hookmoor.ledger SELECT gen_random_uuid(), now() - (90 + n % 2 * 2) * interval '1 day', 0
         FROM generate_series(1, 100000) n",
    );
    engine.days_later(1);
    assert_eq!(engine.until_logged(&["pruned the ledger"])["rows"], 50_000);
    let left = "SELECT count(*) FROM hookmoor.ledger WHERE applied_at > now() - interval '91 days'";
    assert_eq!(db.number(left), 50_001);
}

/// As after restoring an old backup: the events are pending, and their rows have been pruned.
#[test]
fn a_delivery_from_before_the_horizon_runs_only_when_it_is_replayed() {
    let db = Postgres::start();
    let old = Engine::start(&db.url(), GUEST);
    old.cli(&["pause", "guest"]);
    old.accept([plain("aged_91"), plain("aged_89")]);
    let aged = old.json(&["export"]).into_iter().zip([91, 89]).map(|(mut event, days)| {
        event["received_at"] =
            (Timestamp::now() - SignedDuration::from_hours(24 * days)).to_string().into();
        event.to_string()
    });

    let engine = Engine::start(&db.url(), &(stripe("retention = '1y'") + GUEST));
    engine.write("aged.jsonl", aged.collect::<Vec<_>>().join("\n"));
    engine.cli(&["import", "aged.jsonl"]);
    assert_eq!(engine.until_idle()["dead"], 1);
    assert_contains(engine.cli(&["show", "aged_91"]), "`hookmoor replay ID` runs it");
    engine.cli(&["retry", "--all"]);
    assert_eq!(engine.until_idle()["dead"], 1);
    assert_eq!(db.effects(), ["aged_89"]);

    engine.cli(&["replay", "aged_91"]);
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(db.effects(), ["aged_89", "aged_91"]);
}
