//! What `handler test` runs, where, and what it makes of each outcome.

use serde_json::json;

use super::*;
use crate::harness::script::*;

#[test]
fn a_folder_is_tested_with_no_config_on_a_private_postgres() {
    let project = Project::empty();
    project.write("mine/handler.wasm", module("guest"));
    project.write("mine/migrations/1.sql", "CREATE TABLE effects (id text, note text)");
    let event = json!({ "id": "evt_1", "steps": [{ "log": "hello \u{1b}[2J" }, queue_effect()] });
    project.write("mine/fixtures/1-sale.JSON", format!("\u{FEFF}{event:#}\r\n"));
    let printed = project.cli(&["handler", "test", "mine"]);
    assert_contains(&printed, "done     sale evt_1");
    assert_contains(&printed, r"printed: hello \u{1b}[2J");
    assert_contains(&printed, r#"insert effects  id: "evt_1", note: "guest-version-a""#);

    project.write("mine/fixtures/2.json", "{\n\"id\": }");
    assert_contains(
        project.cli_error(&["handler", "test", "mine"]),
        "2.json: it is not JSON: expected value at line 2",
    );
    project.write("unbuilt/fixtures/1.json", "{}");
    assert_contains(project.cli_error(&["handler", "test", "unbuilt"]), "hookmoor handler build");
}

#[test]
fn a_configured_handler_is_tested_without_its_secrets_and_beside_dev_on_its_postgres() {
    let project = Project::empty();
    project.cli(&["init"]);
    let config = std::fs::read_to_string(project.path("hookmoor.toml")).unwrap();
    project.write("hookmoor.toml", config.replace(":8080", ":0").replace(":8081", ":0"));
    let mut engine = project.launch(&["dev"]);
    engine.cli(&["send", "stripe", "events/payment.json"]);
    engine.until_idle();
    std::fs::remove_file(engine.path("secrets/stripe")).unwrap();

    let run = &engine.json(&["handler", "test", "payments", "events/payment.json"])[0];
    assert_eq!((changes(run), &run["no_effect"][0]["table"]), (vec![], &json!("payment_events")));
    let merge = ["handler", "test", "merges", "events/pull-request.json"];
    let run = &engine.json(&merge)[0];
    assert_eq!(run["type"], "pull_request.closed");
    assert_contains(&changes(run)[0], "insert merged_pull_requests");
    engine.terminate();
}

#[test]
fn only_a_done_event_keeps_its_writes_and_any_failure_fails_the_command() {
    let db = Postgres::start();
    db.run(
        "CREATE TABLE parents (id int PRIMARY KEY);
            CREATE TABLE children (parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED)",
    );
    let project = project(
        &db,
        &[
            &[execute_effect(), json!({ "skip": "not ours" })],
            &[
                execute("INSERT INTO children VALUES (1)"),
                execute("INSERT INTO parents VALUES (1)"),
            ],
            &[execute("INSERT INTO parents SELECT 2 + count(*) FROM effects")],
            &[execute_effect(), json!({ "reject": "never" })],
            &[json!({ "panic": "boom" })],
            &[execute("INSERT INTO children VALUES (9)")],
            &[execute("DELETE FROM absent")],
            &[json!({ "execute_ignoring_errors": "SELECT 1/0" })],
        ],
    );
    let (code, runs) = outcome(&project, &["handler", "test", "guest"]);
    let outcomes: Vec<_> = runs.iter().map(|run| run["outcome"].as_str().unwrap()).collect();
    assert_eq!(
        outcomes,
        ["skipped", "done", "done", "rejected", "failed", "failed", "blocked", "failed"]
    );
    assert_eq!((code, changes(&runs[2])), (1, vec![r#"insert parents {"id":2}"#.to_owned()]));
    assert_eq!(runs.iter().map(|run| changes(run).len()).sum::<usize>(), 3);
    assert_contains(runs[4]["reason"].to_string(), "boom");
    assert_contains(runs[5]["reason"].to_string(), "23503");
    assert_eq!(db.run("SELECT count(*), to_regnamespace('hookmoor') FROM parents"), ["0|NULL"]);
}

#[test]
fn no_outside_call_is_made() {
    let application = Mock::serve(|_| Reply::new(200, ""));
    let project = Project::empty();
    project.configure(&format!(
        "[handlers.onward]
         source = 'stripe'
         events = ['*']
         module = 'builtin:forward'
         settings.url = '{}/hook'
         credentials.'{}'.sign = {{ env = 'UNSET_IN_CI' }}",
        application.url(),
        application.address
    ));
    project.write("event.json", r#"{"id": "evt_1", "type": "sale"}"#);
    let (code, runs) = outcome(&project, &["handler", "test", "onward", "event.json"]);
    assert_eq!((code, application.asked().len()), (1, 0));
    assert_contains(runs[0]["reason"].to_string(), "no outside call");
}
