//! Trials on stored events.

use serde_json::{Value, json};

use super::*;
use crate::harness::script::*;

const TABLE: &str =
    "CREATE TABLE kept (id text PRIMARY KEY, note text, n serial, at timestamptz DEFAULT now())";

/// The version's letter goes into `note`.
fn keep() -> Value {
    upsert("kept", &json!([["id", "id"]]), &json!([["note", "version"]]), &json!("keep"))
}

fn insert(ending: &str) -> Value {
    json!({ "execute": [format!("INSERT INTO kept VALUES ($1, $2) {ending}"), ["id", "version"]] })
}

#[test]
fn versions_are_told_apart_on_events_that_were_already_applied() {
    let db = Postgres::start();
    db.run(TABLE);
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([
        event("evt_keep", &[keep()]),
        event("evt_nothing", &[insert("ON CONFLICT DO NOTHING")]),
        event("evt_unique", &[insert("")]),
        event("evt_adds", &[queue_effect()]),
        event(
            "evt_alike",
            &[execute("INSERT INTO kept VALUES (gen_random_uuid())"), json!({ "log": "aside" })],
        ),
    ]);
    engine.until_idle();
    let state = || {
        let tables = ["kept", "effects", "hookmoor.ledger", "hookmoor.marks"];
        (tables.map(|table| db.run(&format!("SELECT * FROM {table}"))), engine.show("evt_keep"))
    };
    let before = state();

    engine.write("b.wasm", guest_version('b'));
    let lines = engine.json(&["handler", "rehearse", "guest", "b.wasm"]);
    let columns: Vec<_> =
        lines[..5].iter().map(|line| line["differences"][0]["columns"].clone()).collect();
    assert_eq!(json!(columns), json!([["note"], ["$2"], ["$2"], ["note"], null]));
    assert_eq!(lines[0]["differences"][0]["found"]["after"]["note"], "guest-version-b");
    assert_eq!(
        lines[5]["summary"],
        json!({ "same": 1, "different": 4, "broken": 0, "mended": 0, "cut_short": 1, "failing": 0 })
    );
    let printed = engine.cli(&["handler", "rehearse", "guest", "b.wasm", "--event", "evt_keep"]);
    assert_contains(
        printed,
        r#"candidate: no effect: upsert kept  id: "evt_keep", note: "guest-version-b""#,
    );

    assert_contains(
        engine.cli(&["handler", "rehearse", "guest", "guest.wasm", "--last", "4"]),
        "4 the same, 0 different",
    );
    assert_eq!(state(), before);
    assert_eq!(engine.log().matches("aside").count(), 1);
}

#[test]
fn a_candidate_is_tried_on_the_dead_and_fails_the_command_if_it_breaks_an_event() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let only = |letter: &str| json!({ "execute": [format!("SELECT 1 / ($1 LIKE '%-{letter}')::int"), ["version"]] });
    engine
        .accept([event("evt_dead", &[only("b"), queue_effect()]), event("evt_done", &[only("a")])]);
    assert_eq!(engine.until_idle()["dead"], 1);
    engine.write("b/handler.wasm", guest_version('b'));

    let printed = engine.cli(&["handler", "rehearse", "guest", "b", "--dead"]);
    assert_contains(&printed, "live:      failed: division by zero");
    assert_contains(
        &printed,
        r#"candidate: insert effects  id: "evt_dead", note: "guest-version-b""#,
    );
    assert_contains(
        engine.cli_error(&["handler", "rehearse", "guest", "b"]),
        "fails 1 event that the live version handles",
    );

    let runs = engine.json(&["handler", "test", "b", "--handler", "guest", "--dead"]);
    assert_eq!(changes(&runs[0]), [r#"insert effects {"id":"evt_dead","note":"guest-version-b"}"#]);
    let (code, runs) = outcome(&engine, &["handler", "test", "guest", "--last", "2"]);
    assert_eq!(
        (code, &runs[0]["outcome"], &runs[1]["id"]),
        (1, &json!("failed"), &json!("evt_done"))
    );
    assert_eq!((db.effects(), &engine.status()["dead"]), (vec![], &json!(1)));

    engine.write("broken.wasm", "text");
    assert_contains(
        engine.cli_error(&["handler", "rehearse", "guest", "broken.wasm"]),
        "not a WebAssembly file",
    );
    assert_contains(
        engine.cli_error(&["handler", "rehearse", "gust", "b"]),
        "did you mean `guest`",
    );
    assert_contains(
        engine.cli_error(&["handler", "test", "guest", "--event", "evt_none"]),
        "evt_none",
    );
}
