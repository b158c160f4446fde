//! `--shuffle` and `--duplicate`.

use serde_json::{Value, json};

use super::*;
use crate::harness::script::*;

const BOTH: &[&str] = &["handler", "test", "guest", "--shuffle", "--duplicate"];

/// Every row gets a sequence's value, two clocks' and a random one.
fn database() -> Postgres {
    let db = Postgres::start();
    db.run("CREATE TABLE plans (
                serial bigserial PRIMARY KEY, id text UNIQUE, status text, version int, seen int DEFAULT 0,
                created timestamptz DEFAULT now(), touched timestamptz, token uuid DEFAULT gen_random_uuid());
            CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN NEW.touched = clock_timestamp(); RETURN NEW; END $$;
            CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON plans FOR EACH ROW EXECUTE FUNCTION touch();
            CREATE TABLE seats (plan bigint NOT NULL REFERENCES plans UNIQUE)");
    db
}

fn plan(id: &str, status: &str, version: i64, conflict: &Value) -> Value {
    let values = json!([["status", { "text": status }], ["version", { "integer": version }]]);
    upsert("plans", &json!([["id", { "text": id }]]), &values, conflict)
}

fn findings(project: &Project) -> (i32, Vec<Value>) {
    let (code, mut lines) = outcome(project, BOTH);
    lines.retain(|line| line["check"].is_string());
    (code, lines)
}

#[test]
fn a_guarded_handler_passes_whatever_clocks_and_sequences_do() {
    let (db, guard) = (database(), json!({ "replace_unless_older": ["version"] }));
    let seat = execute(
        "INSERT INTO seats VALUES ((SELECT serial FROM plans WHERE id = 'b')) ON CONFLICT DO NOTHING",
    );
    let project = project(
        &db,
        &[
            &[seat],
            &[plan("a", "trial", 1, &guard)],
            &[plan("b", "active", 1, &guard)],
            &[plan("a", "active", 2, &guard)],
        ],
    );
    let (code, found) = findings(&project);
    assert_eq!(
        (code, &found[0]["tried"], &found[1]["ok"]),
        (0, &json!(23), &json!(true)),
        "{found:?}"
    );
    let ignored = ["plans.created", "plans.serial", "plans.token", "plans.touched", "seats.plan"];
    assert_eq!(found[0]["ignored"], json!(ignored));
    assert_contains(project.cli(&BOTH[..3]), "done     test evt_1, attempt 2");
}

#[test]
fn an_old_event_that_overwrites_a_new_one_is_reported() {
    let (db, replace) = (database(), json!("replace"));
    let project =
        project(&db, &[&[plan("a", "trial", 1, &replace)], &[plan("a", "active", 2, &replace)]]);
    let (code, found) = findings(&project);
    assert_eq!((code, &found[0]["order"]), (1, &json!(["fixtures/2.json", "fixtures/1.json"])));
    let difference = &found[0]["differences"][0];
    assert_eq!(difference["columns"], json!(["status", "version"]));
    let status = |side: &str| difference[side]["after"]["status"].clone();
    assert_eq!([status("expected"), status("found")], ["active", "trial"]);
    assert_eq!(found[1]["ok"], false, "a late repeat of the old event overwrites too");
}

#[test]
fn a_counter_passes_in_any_order_and_fails_on_a_repeat() {
    let db = database();
    db.run("INSERT INTO plans (id) VALUES ('a')");
    let count = [execute("UPDATE plans SET seen = seen + 1")];
    let project = project(&db, &[&count, &count]);
    let finished = project.try_cli(BOTH);
    let printed = String::from_utf8(finished.stdout).unwrap();
    assert_eq!(finished.code, Some(1));
    assert_contains(&printed, "shuffle: the final rows are the same in 1 other order");
    assert_contains(&printed, "once:      update plans  serial: 1, seen: 0 → 2");
    assert_contains(&printed, "repeated:  update plans  serial: 1, seen: 0 → 4");
}

#[test]
fn the_time_of_arrival_is_no_guard() {
    let db = database();
    let latest = |status: &str| {
        let values =
            json!([["status", { "text": status }], ["created", { "attribute": "received-at" }]]);
        [upsert(
            "plans",
            &json!([["id", { "text": "a" }]]),
            &values,
            &json!({ "replace_unless_older": ["created"] }),
        )]
    };
    let engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);
    for (id, status) in [("evt_1", "trial"), ("evt_2", "active")] {
        engine.accept([event(id, &latest(status))]);
        engine.show(id);
    }
    let (code, lines) = outcome(&engine, &["handler", "test", "guest", "--last", "2", "--shuffle"]);
    assert_eq!((code, &lines[2]["differences"][0]["columns"]), (1, &json!(["status"])));
}
