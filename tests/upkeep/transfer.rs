//! Export and import, and the formats that must keep being read.

use std::fs;
use std::io::Read;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

const BINARY: &[u8] = b"\xE9\x00\xFF\r\n";

/// What the fixtures were made with, but that nothing expires.
fn keeping_all() -> String {
    let open = OPEN.replace("unauthenticated", "retention = 'forever'\nunauthenticated");
    [&stripe("retention = 'forever'"), GUEST, &open].concat()
}

/// An inbox with every kind of record.
fn with_every_kind_of_record(db: &Postgres) -> Engine {
    let keys = "schemas = { odd = 'never.json' }\nexclude = { '/livemode' = false }";
    let github = format!(
        "[sources.github]\nprovider = 'github'\nsecrets = ['{GITHUB_SECRET}']\nretention = '1ms'"
    );
    let project = Project::new(&db.url(), &[&stripe(keys), GUEST, OPEN, &github].concat());
    project.write("never.json", "false");
    let engine = project.start();
    let open = |body: &[u8]| Webhook::unsigned("/webhooks/open", body);
    let [a, b, c] = ["a", "b", "c"].map(|id| item(id, ""));
    let keyed = json!({ "id": "retrying", "data": { "object": { "id": "k" } }, "steps": [{ "retry_after": 2_000_000 }] });
    engine.accept([
        plain("done"),
        plain("done"),
        event("skipped", &[json!({ "skip": "not ours" })]),
        event("dead", &[json!({ "reject": "no" })]),
        event("dismissed", &[json!({ "reject": "never" })]),
        Webhook::stripe(keyed.to_string()),
        Webhook::stripe_event("quarantined", "odd", 1, &json!({})),
        Webhook::stripe(r#"{"id":"filtered","livemode":false}"#),
        Webhook::github("push", "expired", "{}"),
        open(BINARY).with("x-note", "é"),
        open(b"id=form&a=b+c").with("content-type", "application/x-www-form-urlencoded"),
        gzipped(open(br#"{"id":"gzip"}"#)),
        batch(&[&a, &item("erased", ""), &b]),
        batch(&[&item("a", "clashing"), &c]),
    ]);
    engine.until_status("the handlers", |it| it["pending"] == 1 && it["dead"] == 2);
    until("a body to expire", || answer(&engine, "expired") == "expired");
    for args in
        [["dismiss", "dismissed"], ["erase", "erased"], ["replay", "skipped"], ["pause", "guest"]]
    {
        engine.cli(&args);
    }
    engine.accept([plain("pending")]);
    engine
}

/// Request numbers mean nothing outside one export.
fn without_numbers(export: &str) -> Vec<Value> {
    fn strip(value: &mut Value) {
        if let Some(request) = value.get_mut("request").and_then(Value::as_object_mut) {
            request.remove("number");
        }
        value
            .get_mut("clashes")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(strip);
    }
    let mut events: Vec<Value> =
        export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    events.iter_mut().for_each(strip);
    events
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository().join("tests/fixtures").join(name)).unwrap()
}

#[test]
fn an_import_has_the_exact_bytes_and_runs_only_what_had_not_run() {
    let db = Postgres::start();
    let old = with_every_kind_of_record(&db);
    old.cli(&["export", "all.jsonl"]);
    let export = fs::read_to_string(old.path("all.jsonl")).unwrap();
    assert_eq!(export.lines().count(), old.status()["events"]);
    assert_eq!(old.json(&["export", "--source", "mail"]).len(), 4);

    // With a database of its own, no ledger could hide a second run.
    let other = Postgres::start();
    let engine = Engine::start(&other.url(), &keeping_all());
    engine.cli(&["pause", "guest"]);
    engine.write("saved.jsonl", format!("\u{feff}{}\r\n", export.replace('\n', "\r\n\r\n")));
    assert_eq!(engine.json(&["import", "saved.jsonl"])[0]["imported"], export.lines().count());
    assert_eq!(without_numbers(&engine.cli(&["export"])), without_numbers(&export));
    let binary = engine.json(&["events", "--source", "open"]).pop().unwrap();
    assert_eq!(engine.cli_bytes(&["show", binary["id"].as_str().unwrap(), "--raw"]), BINARY);

    let again = engine
        .command(&["import", "-"])
        .stdin(fs::File::open(old.path("all.jsonl")).unwrap())
        .output();
    assert_contains(String::from_utf8(again.unwrap().stdout).unwrap(), "imported 0 events");
    engine.accept([plain("done"), batch(&[&item("erased", "")])]);
    engine.cli(&["resume", "guest"]);
    engine.until_status("the pending one to run", |it| it["pending"] == 1);
    assert_eq!(
        (other.effects(), answer(&engine, "erased")),
        (vec!["pending".into()], "erased".into())
    );
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn a_large_batch_is_written_once_and_an_older_export_does_not_undo_an_erasure() {
    let db = Postgres::start();
    let [old, engine] = [(); 2].map(|()| Engine::start(&db.url(), OPEN));
    old.cli(&["pause", "mailer"]);
    let private = item("private", "Zq7Xw2Kv9Jm4");
    let items: Vec<_> = ids(4_000).iter().map(|id| json!({ "sg_event_id": id })).collect();
    old.accept([
        batch(&items.iter().chain([&private]).collect::<Vec<_>>()),
        bulky("after", 2 << 20),
    ]);
    let export = old.cli(&["export"]);
    assert_eq!(export.matches("Zq7Xw2Kv9Jm4").count(), 1);

    engine.accept([batch(&[&private])]);
    engine.cli(&["erase", "private"]);
    engine.write("old.jsonl", export);
    assert_eq!(
        engine.json(&["import", "old.jsonl"]),
        [json!({ "imported": 4_001, "duplicates": 1 })]
    );
    assert!(!is_on_disk(&engine, "Zq7Xw2Kv9Jm4"));
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn a_damaged_export_is_refused_with_its_line_and_the_cause() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &keeping_all());
    let export = String::from_utf8(fixture("export-1.jsonl")).unwrap();
    let of_batch = export.lines().find(|line| line.contains(r#""id":"b""#)).unwrap();
    for (text, cause) in [
        (export[..export.len() - 30].to_owned(), "EOF while parsing"),
        (
            export.replacen(r#""format":1"#, r#""format":9"#, 1),
            "line 1 is no exported event: it has format 9",
        ),
        (
            export.replacen("not ours", "not mine", 1),
            "line 2 is no exported event: its body does not match",
        ),
        (of_batch.to_owned(), "keep a batch's lines together"),
        (format!("{{}}\n{}", " ".repeat(20 << 20)), "missing field"),
    ] {
        engine.write("damaged.jsonl", text);
        let error = engine.cli_error(&["import", "damaged.jsonl"]);
        assert_contains(&error, cause);
        assert_contains(error, "Nothing was imported");
    }
    assert_eq!(engine.status()["events"], 0);
}

/// The fixtures hold every kind of record, and must never be written again.
#[test]
fn an_export_in_format_1_imports_whole() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &keeping_all());
    engine.cli(&["pause", "guest"]);
    let export = String::from_utf8(fixture("export-1.jsonl")).unwrap();
    engine.write("export.jsonl", &export);
    engine.cli(&["import", "export.jsonl"]);
    assert_eq!(without_numbers(&engine.cli(&["export"])), without_numbers(&export));
}

#[test]
fn a_store_in_format_2_opens_whole() {
    let mut inbox = Vec::new();
    flate2::read::GzDecoder::new(&fixture("format-2/inbox.redb.gz")[..])
        .read_to_end(&mut inbox)
        .unwrap();
    // With handlers, it would take a new Postgres for one that has lost every commit.
    let (db, config) = (Postgres::start(), stripe("retention = 'forever'") + IN_A_FILE);
    let project = Project::new(&db.url(), &config);
    project.write("data/inbox.redb", inbox);
    let engine = project.start();

    let export = String::from_utf8(fixture("export-1.jsonl")).unwrap();
    assert_eq!(without_numbers(&engine.cli(&["export"])), without_numbers(&export));
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
    assert_eq!((engine.json(&["replay", "--list"]).len(), engine.json(&["dead"]).len()), (1, 1));
    engine.accept([plain("done")]);
    assert_eq!(engine.status()["events"], export.lines().count());
    assert_eq!([answer(&engine, "erased"), answer(&engine, "expired")], ["erased", "expired"]);
}

#[test]
#[ignore = "for a new format: it writes target/fixture"]
fn write_a_fixture() {
    let engine = with_every_kind_of_record(&Postgres::start());
    let folder = repository().join("target/fixture");
    fs::create_dir_all(&folder).unwrap();
    for (command, file) in [("backup", "inbox.redb"), ("export", "export.jsonl")] {
        engine.cli(&[command, folder.join(file).to_str().unwrap()]);
    }
}
