//! "Did we get event X?"

use serde_json::{Value, json};

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn show_gives_one_answer_for_whatever_became_of_an_event() {
    let db = Postgres::start();
    let source = format!(
        "[sources.stripe]\nprovider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\n\
         exclude = {{ '/type' = 'unwanted' }}\nschemas = {{ 'odd' = 'schema.json' }}\n"
    );
    let project = Project::new(&db.url(), &(source + GUEST));
    project.write("schema.json", r#"{ "required": ["amount"] }"#);
    let engine = project.start();
    engine.accept([
        plain("applied"),
        event("skipped", &[json!({ "skip": "a test payment" })]),
        event("dead", &[json!({ "retry": "no such order" })]),
        event("dismissed", &[json!({ "reject": "hopeless" })]),
        about("filtered", "unwanted", "", &[]),
        about("quarantined", "odd", "", &[]),
        Webhook::github("push", "unrouted", "{}"),
    ]);
    engine.until_idle();
    engine.cli(&["dismiss", "dismissed"]);
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("waiting")]);

    for (answer, because) in [
        ("applied", "`guest` applied it at 20"),
        ("skipped", "a test payment"),
        ("dead", "gave up at attempt 3: no such order"),
        ("dismissed", "hopeless"),
        ("filtered", "/type"),
        ("quarantined", "amount"),
        ("unrouted", "no handler wanted"),
        ("waiting", "`hookmoor resume guest`"),
    ] {
        assert_eq!(engine.show(answer)["answer"], answer);
        let story = engine.cli(&["show", answer]);
        let first_line = story.lines().next().unwrap();
        assert_contains(first_line, &format!(" {answer}: "));
        assert_contains(first_line, because);
    }
}

#[test]
fn an_id_that_was_never_stored_was_refused_or_has_no_record() {
    let db = Postgres::empty();
    let engine = Engine::start(&db.url(), "");
    let answer = |id: &str| -> Value {
        let finished = engine.try_cli(&["show", id, "--json"]);
        assert_eq!(finished.code, Some(1));
        serde_json::from_slice(&finished.stdout).unwrap()
    };
    assert_contains(engine.cli_error(&["show", "evt_none"]), "the inbox is empty");

    engine.accept([plain("evt_first")]);
    let forged = plain("evt_refused").signed_by_stripe("whsec_old", unix_now());
    let in_header =
        Webhook::github("push", "guid", vec![b' '; 100_000]).without("x-hub-signature-256");
    assert_eq!([engine.post(&forged), engine.post(&in_header)], [401, 400]);
    // More than `rejections` lists.
    let mut connection = engine.connect();
    for _ in 0..250 {
        connection.send(&Webhook::unsigned("/webhooks/stripe", "{}")).unwrap();
    }

    assert_eq!([&answer("evt_refused")["answer"], &answer("guid")["answer"]], ["refused"; 2]);
    assert_contains(engine.cli_error(&["show", "evt_refused"]), "401 wrong_signature");
    let nothing = answer("evt_none");
    assert_eq!(nothing["answer"], "no_record");
    assert_eq!(nothing["records_since"], engine.show("evt_first")["received_at"]);

    engine.accept([plain("evt_refused")]);
    assert_contains(engine.cli(&["show", "evt_refused"]), "1 request that claimed this id");
}

#[test]
fn an_event_held_up_by_its_ordering_key_says_so() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &format!("{GUEST}strict_order = true"));
    engine.accept([about("first", "test", "sub_1", &[json!({ "retry_after": 3_600_000 })])]);
    until("its attempt", || engine.attempts("first").len() == 1);
    // Paused, so that the scheduler has not yet looked at these.
    engine.cli(&["pause", "guest"]);
    engine.accept([about("second", "test", "sub_1", &[]), about("other", "test", "sub_2", &[])]);

    let is_behind =
        |id| engine.cli(&["show", id]).contains("an earlier event with its ordering key");
    assert_eq!(["first", "second", "other"].map(is_behind), [false, true, false]);
    assert_contains(engine.cli(&["show", "first"]), "next attempt at");
}

#[test]
fn an_event_whose_body_has_gone_says_why_and_how_it_had_ended() {
    let db = Postgres::start();
    let brief = format!(
        "[sources.github]\nprovider = 'github'\nsecrets = ['{GITHUB_SECRET}']\nretention = '1s'\n"
    );
    let engine = Engine::start(&db.url(), &(brief + GUEST));
    let doomed = event("erased", &[json!({ "reject": "no such user" })]);
    engine.accept([Webhook::github("push", "expired", r#"{"steps":[]}"#), doomed, plain("kept")]);
    engine.until_idle();
    engine.cli(&["erase", "erased"]);
    until("its body to expire", || engine.show("expired")["answer"] == "expired");

    assert_contains(engine.cli(&["show", "expired"]), "; no handler wanted this type");
    assert_contains(engine.cli(&["show", "erased"]), "erased: its body was erased at");
    assert_eq!(listed(&engine, &["events", "--containing", "steps"]), "kept");
    assert_eq!(engine.cli(&["dead", "--by-cause"]), "no dead letters\n");
    assert_eq!(engine.json(&["retry", "erased"])[0]["retried"], 0);
}

#[test]
fn every_refusal_of_the_api_is_a_document_with_a_remedy() {
    let engine = Project::new("postgres://127.0.0.1:1/none", "").start();
    let mut form = Webhook::unsigned("/api/retry", r#"{"all":true}"#);
    form.headers.clear();
    for (request, status, remedy) in [
        (Webhook::get("/api/nothing"), 404, "openapi.json lists each"),
        (Webhook::get("/api/retry"), 405, "with its method"),
        (Webhook::get("/api/events/x/json"), 404, "what this route takes"),
        (Webhook::get("/api/events?stat=dead"), 400, "unknown field `stat`"),
        (Webhook::unsigned("/api/retry", r#"{"all":true,"typ":"a"}"#), 400, "unknown field `typ`"),
        (form, 415, "Content-Type: application/json"),
    ] {
        let refused = engine.api(request);
        assert_eq!(refused.status, status, "{remedy}");
        assert_contains(parsed(&refused)["error"].as_str().unwrap(), remedy);
    }
    engine.write("huge.wasm", vec![0; (128 << 20) + 1]);
    assert_contains(engine.cli_error(&["handler", "deploy", "any", "huge.wasm"]), "over 128 MiB");
}
