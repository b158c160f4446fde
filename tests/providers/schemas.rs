//! Payloads that change shape: schemas, quarantine and `release`.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};

use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

fn amount_is(types: &Value) -> String {
    let object = json!({ "properties": { "amount": { "$ref": "#/$defs/amount" } } });
    let data = json!({ "properties": { "object": object } });
    json!({ "$defs": { "amount": { "type": types } }, "properties": { "data": data } }).to_string()
}

#[test]
fn a_mismatch_is_quarantined_with_its_path_until_it_is_released() {
    let db = Postgres::start();
    let schemas = "schema = 'any.json'\nschemas = { 'charge.*' = 'charge.json' }";
    let project = Project::new(&db.url(), &(stripe(schemas) + &recorder("record", "stripe")));
    project.write("any.json", r#"{"required":["created"]}"#);
    project.write("charge.json", amount_is(&json!("integer")));
    let engine = project.start();
    let event = |id, kind, amount| Webhook::stripe_event(id, kind, 1, &json!({ "amount": amount }));
    let seen = || {
        engine.until_idle();
        db.run("SELECT id FROM seen ORDER BY id")
    };

    engine.accept([
        event("fits", "charge.paid", json!(5)),
        event("other", "invoice.paid", json!("private")),
        event("text", "charge.paid", json!("private")),
        event("text", "charge.paid", json!("private")),
        Webhook::stripe(r#"{"id":"bare"}"#),
    ]);
    assert_eq!(seen(), ["fits", "other"]);
    assert_eq!(engine.status()["quarantined"], 2);
    let held = engine.json(&["events", "--state", "quarantined"]);
    let reasons = column(&held, "reason");
    assert_contains(reasons[0], "any.json: at the top level, \"created\"");
    assert_contains(reasons[1], "charge.json: at /data/object/amount");
    assert!(!reasons[1].contains("private"));

    engine.write("charge.json", amount_is(&json!(["integer", "string"])));
    engine.cli(&["reload"]);
    let released = engine.try_cli(&["release", "--all", "--json"]).stdout;
    let released: Value = serde_json::from_slice(&released).unwrap();
    assert_eq!(released, json!({ "released": 1, "still_quarantined": 1 }));
    assert_eq!(seen(), ["fits", "other", "text"]);

    engine.cli(&["release", "bare", "--force"]);
    engine.try_cli(&["release", "--all", "--force"]);
    assert_eq!(seen(), ["bare", "fits", "other", "text"]);
    assert_eq!(engine.status()["quarantined"], 0);
}

#[test]
fn a_schema_loads_nothing_from_the_network_or_from_another_file() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let project = project(&stripe("schema = 'event.json'"));
    project.write("other.json", "{}");
    let remote = format!("http://{}/other.json", listener.local_addr().unwrap());
    let file = format!("file://{}", project.path("other.json").display());

    for (keyword, target) in [("$ref", &remote), ("$ref", &file), ("$schema", &remote)] {
        project.write("event.json", json!({ keyword: target }).to_string());
        assert_contains(project.cli_error(&["serve"]), "nothing is fetched");
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_mistake_in_a_schema_is_named_with_its_place() {
    let project = project(&stripe("schema = 'event.json'"));
    project.write("event.json", r#"{"properties":{"amount":{"minimum":"1"}}}"#);
    assert_contains(project.cli_error(&["serve"]), "at /properties/amount/minimum");
}

#[test]
fn every_shape_is_stored_and_a_handler_that_misreads_one_fails_until_it_is_fixed() {
    let db = Postgres::start();
    db.run("CREATE TABLE periods (id text, ends text NOT NULL)");
    let handler = |ends: &str| {
        format!(
            "[handlers.periods]\nsource = 'stripe'\nevents = ['customer.subscription.*']\n\
             module = 'builtin:sql'\nretry.attempts = 1\n\
             settings.statement = \"INSERT INTO periods VALUES ($2, {ends})\""
        )
    };
    let old = "$1::jsonb #>> '{data,object,current_period_end}'";
    let new = "$1::jsonb #>> '{data,object,items,data,0,current_period_end}'";
    let engine = Engine::start(&db.url(), &handler(old));
    let (kind, period) = ("customer.subscription.updated", json!({ "current_period_end": 9 }));
    let thin = json!({ "id": "thin", "type": "v1.billing.meter.no_meter_found",
        "created": "2027-01-01T00:00:00.000Z", "related_object": { "id": "mtr_1" } });
    engine.accept([
        Webhook::stripe_event("old", kind, 1, &period),
        Webhook::stripe_event("new", kind, 1, &json!({ "items": { "data": [period] } })),
        Webhook::stripe_event("upcoming", "invoice.upcoming", 1, &json!({ "total": 1 })),
        Webhook::stripe(thin.to_string()),
    ]);

    engine.until_idle();
    let stored = events(&engine, "stripe");
    assert_eq!(column(&stored, "state"), ["done", "dead", "unrouted", "unrouted"]);
    assert_eq!(stored[3]["ordering_key"], "mtr_1");
    assert_contains(engine.attempts("new")[0]["detail"].to_string(), "23502");

    let version = |id: &str, version: &str| {
        Webhook::stripe(json!({ "id": id, "api_version": version }).to_string())
    };
    engine.accept([version("basil", "2025-03-31.basil"), version("before", "2024-06-20")]);
    assert_eq!(
        column(&engine.json(&["events", "--where", "/api_version=2025-*"]), "id"),
        ["basil"]
    );

    engine.configure(&handler(&format!("coalesce({old}, {new})")));
    engine.cli(&["reload"]);
    engine.cli(&["retry", "new"]);
    engine.until_idle();
    assert_eq!(db.run("SELECT * FROM periods ORDER BY id"), ["new|9", "old|9"]);
}
