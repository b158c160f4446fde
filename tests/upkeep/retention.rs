//! What retention takes, what it spares, and that the file levels off.

use serde_json::json;

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

#[track_caller]
fn until_answer(engine: &Engine, id: &str, expected: &str) {
    until(&format!("{id} to be {expected}"), || answer(engine, id) == expected);
}

#[test]
fn bodies_go_after_30_days_and_records_after_35_but_unfinished_work_stays() {
    let db = Postgres::start();
    let github = format!(
        "[sources.github]\nprovider = 'github'\nsecrets = ['{GITHUB_SECRET}']\nretention = 'forever'"
    );
    let config = [&stripe("schemas = { odd = 'never.json' }"), GUEST, OPEN, &github].concat();
    let project = Project::new(&db.url(), &config);
    project.write("never.json", "false");
    let engine = project.start();
    let poison = json!({ "sg_event_id": "poison", "steps": [{ "reject": "no" }] });
    engine.accept([
        event("dead", &[json!({ "reject": "no" })]),
        event("pending", &[json!({ "retry_after": 3_600 })]),
        Webhook::stripe_event("held", "odd", 1, &json!({})),
        Webhook::github("push", "kept", "{}"),
        batch(&[&item("sibling", ""), &poison]),
        plain("erased"),
        plain("done"),
    ]);
    engine.until_status("the handlers", |it| it["pending"] == 1 && it["dead"] == 2);
    engine.cli(&["erase", "erased"]);
    // A source that leaves the config keeps its retention.
    engine.write(
        "hookmoor.toml",
        std::fs::read_to_string(engine.path("hookmoor.toml"))
            .unwrap()
            .replace("sources.github", "sources.other"),
    );
    engine.cli(&["reload"]);

    engine.days_later(31);
    until_answer(&engine, "done", "expired");
    assert_contains(engine.cli_error(&["show", "done", "--raw"]), "its body expired");
    engine.accept([plain("done")]);
    assert_eq!(engine.show("done")["duplicates"], 1);

    engine.days_later(400);
    until_answer(&engine, "done", "no_record");
    let answers =
        ["dead", "pending", "held", "kept", "sibling", "erased"].map(|id| answer(&engine, id));
    assert_eq!(answers, ["dead", "waiting", "quarantined", "unrouted", "expired", "erased"]);
    for id in ["dead", "pending", "held", "kept", "poison"] {
        engine.cli(&["show", id, "--raw"]);
    }

    // With the key gone, it is the ledger that stops a resend.
    engine.cli(&["dismiss", "poison"]);
    engine.days_later(402);
    until_answer(&engine, "sibling", "no_record");
    engine.accept([plain("done"), plain("erased")]);
    engine.until_status("the resend to run", |it| it["pending"] == 1);
    assert_eq!(db.effects(), ["done", "erased", "sibling"]);
    assert_eq!(engine.json(&["events"]).len(), engine.json(&["verify"])[0]["events"]);
}

#[test]
fn under_steady_traffic_and_a_short_retention_the_file_levels_off() {
    const ROUND: u64 = 40 * 50_000;
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &(stripe("retention = '300ms'") + GUEST + IN_A_FILE));
    engine.accept([event("dead", &[json!({ "reject": "no" })])]);
    let sizes: Vec<u64> = (0..12)
        .map(|round| {
            engine.accept((0..40).map(|number| bulky(&format!("evt_{round}_{number}"), 50_000)));
            // Pruning may lag by a round.
            let status = engine
                .until_status("pruning", |it| it["live_bytes"].as_u64() < Some(ROUND * 3 / 2));
            status["file_bytes"].as_u64().unwrap()
        })
        .collect();
    assert!(sizes.iter().all(|&size| size < 6 * ROUND), "{sizes:?}");
    assert_eq!(engine.until_idle()["events"], 481);
    assert_eq!((db.effects().len(), answer(&engine, "dead")), (480, "dead".into()));
}

#[test]
fn a_shorter_retention_applies_at_a_reload_and_a_late_copy_can_still_run() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "");
    engine.accept([plain("evt_1")]);
    engine.configure(&stripe("retention = '6M'"));
    assert_contains(engine.cli_error(&["reload"]), "months or minutes");
    engine.configure(&stripe("retention = '1ms'"));
    engine.cli(&["reload"]);
    until_answer(&engine, "evt_1", "expired");

    engine.configure(GUEST);
    engine.cli(&["reload"]);
    engine.accept([plain("evt_1")]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn a_commit_that_postgres_loses_after_the_body_has_expired_is_reported_as_dead() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([plain("evt_1")]);
    engine.until_idle();
    engine.days_later(31);
    until_answer(&engine, "evt_1", "expired");

    db.run("TRUNCATE effects, hookmoor.ledger, hookmoor.marks");
    engine.accept([plain("evt_2")]);
    engine.until_status("the loss to be noticed", |it| it["dead"] == 1 && it["pending"] == 0);
    assert_contains(engine.cli(&["dead"]), "its body had expired");
    assert_eq!(db.effects(), ["evt_2"]);
}
