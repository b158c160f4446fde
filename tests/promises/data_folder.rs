//! Who may use the data folder, and which formats open.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn the_folder_is_private_and_a_second_engine_is_refused() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), GUEST);
    project.write("data/made-by-hand", "");
    let engine = project.start();
    for name in ["data", "data/inbox.redb", "data/admin-token"] {
        assert_eq!(
            fs::metadata(engine.path(name)).unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
    assert_contains(engine.cli_error(&["serve"]), "another hookmoor is already using data");
    engine.accept([plain("evt_1")]);
    assert_eq!(engine.status()["events"], 1);
}

#[test]
fn a_store_from_a_newer_format_is_refused() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), "");
    engine.terminate();
    let store = redb::Database::open(engine.path("data/inbox.redb")).unwrap();
    let transaction = store.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, &[u8]>::new("meta");
    transaction.open_table(meta).unwrap().insert("format", &99_u32.to_be_bytes()[..]).unwrap();
    transaction.commit().unwrap();
    drop(store);

    assert_contains(
        engine.cli_error(&["serve"]),
        "has format 99, and this hookmoor reads formats up to 2",
    );
}

/// Whether `found` says all that `expected` does. The API may have gained fields since.
fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| includes(a, b))
        }
        (_, Value::Object(expected)) => {
            expected.iter().all(|(key, value)| includes(&found[key], value))
        }
        _ => found == expected,
    }
}

/// The fixture holds every kind of record that format 1 has, and must never be written again.
#[test]
fn a_store_in_format_1_opens_whole() {
    let fixture = |name| fs::read(repository().join("tests/fixtures/format-1").join(name)).unwrap();
    let mut inbox = Vec::new();
    flate2::read::GzDecoder::new(&fixture("inbox.redb.gz")[..]).read_to_end(&mut inbox).unwrap();
    let db = Postgres::start();
    // Or its bodies would expire, a month after it was written.
    let keeping_all = ["stripe", "github", "mail"].map(|name| {
        format!("[sources.{name}]\nprovider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\nretention = 'forever'\n")
    });
    let project = Project::new(&db.url(), &keeping_all.concat());
    project.write("data/inbox.redb", inbox);
    let engine = project.start();

    let expected = String::from_utf8(fixture("events.jsonl")).unwrap();
    let expected: Vec<Value> =
        expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let found = engine.json(&["events"]);
    assert!(includes(&found.clone().into(), &expected.clone().into()), "{found:#?}");
    assert_eq!(
        engine.cli(&["show", "evt_done", "--raw"]),
        r#"{"id":"evt_done","type":"test","steps":[]}"#
    );
    engine.accept([plain("evt_done")]);
    assert_eq!(engine.status()["events"], expected.len());
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}
