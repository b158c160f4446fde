//! Tokens, and the document that lists what they open.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

fn with_token(engine: &Engine, token: &str, request: Webhook) -> Response {
    engine.admin(&request.with("authorization", &format!("Bearer {token}")))
}

/// Each one's method, path and description.
fn operations(document: &Value) -> Vec<(String, &str, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    let of_path = paths.map(|(path, item)| (path.as_str(), item.as_object().unwrap()));
    let all = of_path
        .flat_map(|(path, item)| item.iter().map(move |it| (it.0.to_uppercase(), path, it.1)));
    all.collect()
}

#[test]
fn the_read_only_token_sees_states_but_no_body_header_or_error() {
    const PRIVATE: &str = "private";
    let db = Postgres::start();
    let source = format!(
        "[sources.stripe]\nprovider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\nexclude = {{ '/livemode' = '{PRIVATE}' }}\n"
    );
    let engine = Engine::start(&db.url(), &(source + GUEST));
    engine.accept([
        about("dead", "test", PRIVATE, &[json!({ "reject": PRIVATE })]).with("x-note", PRIVATE),
        event("blocked", &[execute(&format!("DELETE FROM {PRIVATE}"))]),
        Webhook::stripe(json!({ "id": "filtered", "livemode": PRIVATE }).to_string()),
    ]);
    engine.post(&Webhook::get(&format!("/webhooks/{PRIVATE}")));
    engine.until_status("each to end", |it| it["dead"] == 1 && it["handlers"][0]["blocked"] == 1);
    let token = read(&engine, "data/read-only-token");
    let get = |path: &str| with_token(&engine, &token, Webhook::get(&format!("/api/{path}")));

    let paths = "status rejections dead events events/stream event?id=dead answer?id=dead answer?id=blocked answer?id=filtered";
    for path in paths.split(' ') {
        let whole = |token: &str| get_whole(&engine, path, token);
        assert_contains(whole(&read(&engine, "data/admin-token")), PRIVATE);
        assert!(whole(&token).starts_with("HTTP/1.1 200"), "{path}");
        assert!(!whole(&token).contains(PRIVATE), "{path}: {}", whole(&token));
    }
    assert_eq!(parsed(&get("answer?id=dead"))["answer"], "dead");
    for probe in ["containing=priv", "where=/livemode=p*", "ordering_key=private"] {
        for route in ["events", "events/stream", "events/follow", "dead"] {
            assert_eq!(get(&format!("{route}?{probe}")).status, 403, "{route}?{probe}");
        }
    }

    let pass = parsed(&with_token(&engine, &token, Webhook::unsigned("/api/pass", "{}")));
    let reload = Webhook::unsigned("/api/reload", "");
    assert_eq!(with_token(&engine, pass["pass"].as_str().unwrap(), reload).status, 403);
}

#[test]
fn every_route_is_in_the_document_and_closed_unless_marked() {
    let engine = Project::new("postgres://127.0.0.1:1/none", "").start();
    let document = parsed(&engine.api(Webhook::get("/api/openapi.json")));
    let (operations, token) = (operations(&document), read(&engine, "data/read-only-token"));

    let mut in_source = BTreeSet::new();
    for file in walkdir::WalkDir::new(repository().join("engine/src/admin")) {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap_or_default();
        assert!(!source.contains(".route("), "a route added so is in no document");
        in_source.extend(source.lines().filter_map(|line| {
            let (method, rest) = line.trim().strip_prefix("#[")?.split_once("(\"/")?;
            Some((
                method.to_uppercase(),
                format!("/{}", rest.split('"').next()?.replace(":.*", "")),
            ))
        }));
    }
    let documented =
        operations.iter().map(|it| (it.0.clone(), it.1.trim_start_matches("/api").to_owned()));
    assert_eq!(documented.collect::<BTreeSet<_>>(), in_source);

    let mut open_to_read_only = Vec::new();
    for (method, path, operation) in operations.iter().filter(|it| it.1.starts_with("/api/")) {
        let request =
            Webhook { method: method.clone(), ..Webhook::get(&path.replace(['{', '}'], "")) };
        assert!(
            operation["responses"]
                .as_object()
                .unwrap()
                .values()
                .all(|it| it["description"].is_string())
        );
        assert_eq!(engine.admin(&request).status, 401, "{path}");
        let allowed = with_token(&engine, &token, request).status != 403;
        assert_eq!(allowed, operation["tags"] == json!(["read-only"]), "{path}");
        open_to_read_only.extend(allowed.then_some(&path["/api/".len()..]));
    }
    let safe = "answer dead event events events/follow events/stream handlers openapi.json pass pulse rejections replays status";
    assert_eq!(open_to_read_only.join(" "), safe);

    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}

#[test]
fn another_sites_page_is_refused_even_with_the_token() {
    let engine = Project::new("postgres://127.0.0.1:1/none", "").start();
    for (header, value, status) in [
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", "http://localhost:3000", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-origin", 200),
        ("origin", "http://localhost", 200),
    ] {
        let response = engine.api(Webhook::unsigned("/api/reload", "").with(header, value));
        assert_eq!(response.status, status, "{header}: {value}");
        assert_contains(response.header("content-security-policy").unwrap(), "default-src 'none'");
    }
    assert_eq!(
        [engine.admin(&Webhook::get("/")).status, engine.api(Webhook::get("/")).status],
        [401, 200]
    );
}
