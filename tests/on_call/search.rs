//! `events`.

use std::fs::File;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn filters_combine_and_reach_events_that_the_index_has_summarised() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([
        about("a", "invoice.paid", "in_1", &[json!({ "log": "zoë@example.com" })]),
        about("b", "invoice.voided", "in_1", &[json!({ "reject": "no" })]),
        Webhook::stripe(r#"{"id":"c","type":"charge.failed","to":"zo\u00eb@example.com"}"#),
    ]);
    std::thread::scope(|scope| {
        for sender in 0..16 {
            let padding = (0..250).map(move |n| {
                Webhook::github("push", &format!("{sender}-{n}"), format!("[{sender},{n}]"))
            });
            scope.spawn(|| engine.accept(padding));
        }
    });
    engine.accept([about("d", "invoice.paid", "in_2", &[])]);
    engine.until_idle();
    let events = |args: &[&str]| listed(&engine, &[&["events"], args].concat());
    let between = engine.show("7-100")["received_at"].as_str().unwrap().to_owned();

    assert_eq!(events(&["--type", "INVOICE.*"]), "d b a");
    assert_eq!(events(&["--source", "stripe", "--state", "applied"]), "d c a");
    assert_eq!(events(&["--handler", "guest", "--until", &between]), "c b a");
    assert_eq!(events(&["--source", "stripe", "--since", &between]), "d");
    assert_eq!(events(&["--since", "1h", "--ordering-key", "in_1"]), "b a");
    assert_eq!(events(&["--containing", "zoë@"]), "c a");
    assert_eq!(events(&["--containing", "zoë@", "--type", "invoice.*"]), "a");
    assert_eq!(events(&["--until", "1h"]), "");

    // An old event that changes is found under its new state.
    assert_eq!(events(&["--state", "dismissed"]), "");
    engine.cli(&["dismiss", "b"]);
    assert_eq!([events(&["--state", "dismissed"]), events(&["--state", "dead"])], ["b", ""]);

    let table = engine.cli(&["events", "--limit", "3000"]);
    assert_eq!((table.lines().count(), table.matches("RECEIVED").count()), (3_001, 1));
}

#[test]
fn a_bad_filter_gets_an_error_that_shows_a_valid_one() {
    let engine = Project::new("postgres://127.0.0.1:1/none", GUEST).start();
    for (args, advice) in [
        (&["--since", "01/02/2027"][..], "like 2027-01-02"),
        (&["--since", "1h", "--until", "2h"], "like since 2h until 1h"),
        (&["--source", "strip"], "did you mean `stripe`?"),
        (&["--handler", "payments"], "use one of `guest`"),
        (&["--cause", "timeout"], "like 3fa85f6457b2"),
        (&["--containing", ""], "like cus_123"),
    ] {
        for command in ["events", "dead", "retry", "dismiss"] {
            assert_contains(engine.cli_error(&[&[command], args].concat()), advice);
        }
    }
    assert_contains(engine.try_cli(&["events", "--state", "gone"]).stderr, "dead, pending");
    assert_contains(engine.api(Webhook::get("/api/events?sorce=a")).text(), "openapi.json");
}

#[test]
fn following_prints_each_event_once_when_it_comes_to_match() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let doomed = |id| event(id, &[json!({ "reject": "no" })]);
    engine.accept([doomed("evt_old")]);
    engine.until_idle();
    engine.cli(&["pause", "guest"]);
    engine.accept([doomed("evt_waiting")]);

    let mut followers = [("all", &[][..]), ("dead", &["--state", "dead"])].map(|(name, args)| {
        let mut command = engine.command(&[&["events", "--follow"], args].concat());
        command.stdout(File::create(engine.path(name)).unwrap()).spawn().unwrap()
    });
    let until_printed = |file: &str, expected: &[&str]| {
        until(&format!("{expected:?} in {file}"), || {
            let text = read(&engine, file);
            text.split_whitespace()
                .filter(|word| word.starts_with("evt_"))
                .eq(expected.iter().copied())
        });
    };
    until_printed("dead", &["evt_old"]);
    until_printed("all", &["evt_old", "evt_waiting"]);
    engine.accept([plain("evt_good"), doomed("evt_new")]);
    until_printed("all", &["evt_old", "evt_waiting", "evt_good", "evt_new"]);
    engine.cli(&["resume", "guest"]);
    until_printed("dead", &["evt_old", "evt_waiting", "evt_new"]);
    for follower in &mut followers {
        follower.kill().unwrap();
        follower.wait().unwrap();
    }
}

#[test]
fn a_body_search_gives_each_match_before_it_has_read_the_rest() {
    let db = Postgres::empty();
    let engine = Engine::start(&db.url(), "");
    let large = |id: &str| Webhook::github("push", id, id.to_owned() + &" ".repeat(9 << 20));
    engine.accept(["needle-1", "hay", "needle-2"].map(large));

    let answer =
        get_whole(&engine, "events/stream?containing=needle", &read(&engine, "data/admin-token"));
    let lines = answer.lines().filter(|line| line.starts_with('{'));
    let steps = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let steps: Vec<_> = steps.map(|step| json!([step["events"][0]["id"], step["left"]])).collect();
    assert_eq!(json!(steps), json!([["needle-2", 2], [null, 1], ["needle-1", 0]]));
}
