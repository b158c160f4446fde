//! Values arrive exactly, both ways.

use serde_json::{Value, json};

use crate::harness::script::*;
use crate::harness::*;

const TYPES: &str = "
    CREATE TYPE mood AS ENUM ('calm', 'it''s fine');
    CREATE TYPE pair AS (n int, t text);
    CREATE DOMAIN short AS varchar(3) NOT NULL DEFAULT 'abc';
    CREATE DOMAIN shorter AS short";

fn text(text: &str) -> Value {
    json!({ "text": text })
}

/// Each value goes in through `upsert` and through `execute`, and comes back through `query`.
pub fn values_arrive_exactly(db: &Postgres, url: &str) {
    let nasty = r#"{"a": "x\u0000y", "b": "\\u0000", "c": "\ud83d", "n": 12345678901234567.89}"#;
    let mended = "{\"a\": \"x\u{FFFD}y\", \"b\": \"\\\\u0000\", \"c\": \"\u{FFFD}\", \"n\": 12345678901234567.89}";
    let cases = [
        (
            "bigint",
            json!({ "integer": 820_982_911_946_154_509_u64 }),
            "820982911946154509",
            "Integer",
        ),
        ("bigint", json!({ "integer": i64::MIN }), "-9223372036854775808", "Integer"),
        ("smallint", text("-7"), "-7", "Integer"),
        (
            "numeric",
            text("12345678901234567.890000000000000000001"),
            "12345678901234567.890000000000000000001",
            "Text",
        ),
        ("numeric", json!({ "real": 0.1 }), "0.1", "Text"),
        ("float8", json!({ "real": 0.300_000_000_000_000_04 }), "0.30000000000000004", "Real"),
        ("float4", json!({ "real": 0.1 }), "0.1", "Real"),
        (
            "text",
            text("'); DROP TABLE t; -- \\ \"é\" $1"),
            "'); DROP TABLE t; -- \\ \"é\" $1",
            "Text",
        ),
        ("text", text("NULL"), "NULL", "Text"),
        ("jsonb", json!({ "json": nasty }), mended, "Json"),
        ("jsonb", json!({ "json": "null" }), "null", "Json"),
        (
            "uuid",
            text("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
            "Text",
        ),
        (
            "timestamptz",
            text("2027-01-02T09:30:00.123456+05:30"),
            "2027-01-02 04:00:00.123456+00",
            "Text",
        ),
        ("interval", text("P1M2DT3S"), "1 mon 2 days 00:00:03", "Text"),
        ("inet", text("192.0.2.1"), "192.0.2.1", "Text"),
        ("mood", text("it's fine"), "it's fine", "Text"),
        ("mood[]", text("{calm,NULL}"), "{calm,NULL}", "Text"),
        ("text[]", text(r#"{"a,b","\"",""}"#), r#"{"a,b","\"",""}"#, "Text"),
        (
            "int8[]",
            text("{{1,2},{3,820982911946154508}}"),
            "{{1,2},{3,820982911946154508}}",
            "Text",
        ),
        ("pair", text("(1,\"a b\")"), "(1,\"a b\")", "Text"),
        ("shorter", text("abc"), "abc", "Text"),
        ("bool", json!({ "boolean": true }), "t", "Boolean(true)"),
        ("bytea", json!({ "bytes": [0, 255] }), "\\x00ff", "Bytes([0, 255])"),
        ("uuid", json!("null"), "NULL", "Null"),
        ("jsonb", json!("null"), "NULL", "Null"),
    ];
    db.run(TYPES);
    db.run("ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo'; ALTER DATABASE postgres SET DateStyle = 'German'");
    let engine = Engine::start(url, GUEST);
    let mut webhooks = Vec::new();
    for (number, (kind, value, ..)) in cases.iter().enumerate() {
        db.run(&format!("CREATE TABLE t{number} (v {kind}, untouched short)"));
        webhooks.push(event(
            &number.to_string(),
            &[
                upsert(&format!("t{number}"), &json!([]), &json!([["v", value]]), &json!("keep")),
                json!({ "execute": [format!("INSERT INTO t{number} (v) VALUES ($1)"), [value]] }),
                json!({ "query": [format!("SELECT v FROM t{number}"), []] }),
            ],
        ));
    }
    engine.run_together("guest", webhooks);

    assert_eq!(engine.cli(&["dead"]), "no dead letters\n");
    for (number, (kind, _, stored, variant)) in cases.into_iter().enumerate() {
        assert_eq!(db.run(&format!("SELECT v FROM t{number}")), [stored; 2], "{kind}");
        let read = match variant {
            "Text" | "Json" => format!("Value::{variant}({stored:?})"),
            "Integer" | "Real" => format!("Value::{variant}({stored})"),
            whole => format!("Value::{whole}"),
        };
        assert_eq!(
            db.run(&format!("SELECT value FROM seen WHERE id = '{number}'")),
            [read.as_str(); 2],
            "{kind}"
        );
    }
    assert_contains(engine.cli(&["show", "9"]), "became U+FFFD");
}

#[test]
fn every_type_is_written_and_read_exactly() {
    let db = Postgres::start();
    values_arrive_exactly(&db, &db.url());
}

#[test]
fn parameters_behave_like_literals() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let cases = [
        ("SELECT $1 + 1 AS v", json!([{ "integer": 1 }]), "Integer(2)"),
        ("SELECT $1 + 1 AS v", json!([{ "real": 1.5 }]), "Text(\"2.5\")"),
        ("SELECT $1 + 1 AS v", json!([text("1234")]), "Integer(1235)"),
        ("SELECT $1 > $2 AS v", json!([{ "integer": 10 }, { "integer": 9 }]), "Boolean(true)"),
        ("SELECT $3 IS NULL AS v -- $1", json!([text("unused"), "null", "null"]), "Boolean(true)"),
        ("SELECT $1 IS NULL OR $1 = gen_random_uuid() AS v", json!([text(uuid)]), "Boolean(false)"),
        (
            "SELECT date_trunc($1, now()) IS NULL AS v GROUP BY date_trunc($1, now())",
            json!([text("day")]),
            "Boolean(false)",
        ),
        (
            "SELECT jsonb_build_object($1, $2) AS v",
            json!([text("a"), { "json": "[1]" }]),
            r#"Json("{\"a\": [1]}")"#,
        ),
    ];
    let webhooks = cases.iter().enumerate().map(|(number, (sql, params, _))| {
        event(&number.to_string(), &[json!({ "query": [sql, params] })])
    });
    engine.run_together("guest", webhooks);
    assert_eq!(
        db.run("SELECT substr(value, 8) FROM seen ORDER BY id"),
        cases.map(|(.., expected)| expected)
    );
}

#[test]
fn a_value_that_does_not_fit_fails_visibly_and_lands_after_alter_table() {
    let db = Postgres::start();
    db.run(&format!("{TYPES}; CREATE TABLE t (n int, r float4, s shorter)"));
    let engine = Engine::start(
        &db.url(),
        "[handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\nretry.attempts = 1\nconcurrency = 1",
    );
    let write = |id: &str, [n, r, s]: [&str; 3]| {
        let (n, r, s) = (text(n), text(r), text(s));
        let queued =
            upsert("t", &json!([]), &json!([["n", n], ["r", r], ["s", s]]), &json!("keep"));
        let read = json!({ "query": ["SELECT r AS v FROM t LIMIT 0", []] });
        [
            event(&format!("{id}_upsert"), &[queued]),
            event(
                &format!("{id}_execute"),
                &[json!({ "execute": ["INSERT INTO t VALUES ($1, $2, $3)", [n, r, s]] }), read],
            ),
        ]
    };
    engine.run_together(
        "guest",
        [
            write("fits", ["1", "1", "a"]),
            write("wide", ["2160748434", "2", "b"]),
            write("long", ["3", "3", "abcd"]),
        ]
        .concat(),
    );
    assert_contains(engine.cli(&["show", "wide_upsert"]), "22003");
    assert_contains(engine.cli(&["show", "long_execute"]), "22001");
    assert_eq!(engine.status()["dead"], 4);

    db.run("ALTER TABLE t ALTER n TYPE bigint, ALTER r TYPE float8, ALTER s TYPE text");
    engine.run_together("guest", write("exact", ["4", "0.123456789012", "d"]));
    engine.cli(&["retry", "--all"]);
    assert_eq!(engine.until_idle()["dead"], 0);
    let rows = db.run("SELECT *, count(*) FROM t GROUP BY 1, 2, 3 ORDER BY 1");
    assert_eq!(rows, ["1|1|a|2", "3|3|abcd|2", "4|0.123456789012|d|2", "2160748434|2|b|2"]);
}

#[test]
fn a_body_with_nul_and_lone_surrogates_is_stored_untouched_and_reaches_jsonb() {
    let db = Postgres::start();
    let config = r#"
        [handlers.keep]
        source = "stripe"
        events = ["odd"]
        module = "builtin:sql"
        settings.statement = "INSERT INTO effects VALUES ($2, $1 - 'id' - 'type')"
    "#;
    let engine = Engine::start(&db.url(), config);
    let body =
        |id| format!(r#"{{"a":"x\u0000y","b":"\\u0000","c":"\ud83d","id":{id},"type":"odd"}}"#);
    engine.accept(["820982911946154508", "820982911946154509"].map(|id| Webhook::stripe(body(id))));
    engine.until_idle();

    assert_eq!(db.effects(), ["820982911946154508", "820982911946154509"]);
    assert_eq!(
        db.run("SELECT DISTINCT note FROM effects"),
        ["{\"a\": \"x\u{FFFD}y\", \"b\": \"\\\\u0000\", \"c\": \"\u{FFFD}\"}"]
    );
    assert_eq!(engine.cli(&["show", "820982911946154509", "--raw"]), body("820982911946154509"));
}
