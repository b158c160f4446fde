//! Signatures, their age, and the providers that `send` and a config can stand for.

use std::fs;

use serde_json::json;

use super::support::*;
use crate::harness::script::{self, GUEST};
use crate::harness::*;

#[test]
fn any_one_of_several_signatures_is_enough_but_not_under_another_version() {
    let engine = project(&stripe("")).start();
    let (event, at) = (Webhook::payment("evt_1"), unix_now().to_string());
    let mac = |secret, at: &str| hmac_hex(secret, &[at.as_bytes(), b".", &event.body]);
    let (good, other) = (mac(STRIPE_SECRET, &at), mac("another", &at));
    let with = |header: String| event.clone().with("stripe-signature", &header);

    engine.accept([
        with(format!("t={at},v1={good},v1={other}")),
        with(format!("t={at},v1={other},v1={good}")),
    ]);
    refused(&engine, &with(format!("t={at},v0={good}")), 401, "malformed_signature");
    let long = "9".repeat(400);
    refused(&engine, &with(format!("t={long},v1={good}")), 401, "wrong_signature");
    let signed = mac(STRIPE_SECRET, &long);
    refused(&engine, &with(format!("t={long},v1={signed}")), 401, "stale_timestamp");
    assert!(!engine.log().contains("panic"));
}

#[test]
fn an_old_signature_passes_where_the_source_allows_it_and_is_never_checked_again() {
    let db = Postgres::start();
    let patient = GUEST.replace("stripe", "patient");
    let engine = Engine::start(&db.url(), &source("patient", "stripe", "tolerance = '24h'"));
    let old = |secret| script::plain("evt_1").signed_by_stripe(secret, unix_now() - 4 * 3600);
    let detail = refused(&engine, &old(STRIPE_SECRET), 401, "stale_timestamp");
    assert_contains(detail, "signature good, timestamp stale: 144");

    engine.configure(&(source("patient", "stripe", "tolerance = '24h'") + &patient));
    engine.cli(&["reload"]);
    engine.cli(&["pause", "guest"]);
    engine.accept([old(SECRET).to("/webhooks/patient")]);
    engine.configure(&(source("patient", "stripe", "").replace(SECRET, "another") + &patient));
    engine.cli(&["reload"]);
    engine.cli(&["resume", "guest"]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
}

#[test]
fn a_retry_with_its_first_timestamp_is_accepted_after_an_outage_and_a_replay_is_a_duplicate() {
    let preset = repository().join("engine/src/providers/presets/linear.toml");
    let impatient = std::fs::read_to_string(preset).unwrap().replace(r#""5m""#, r#""1ms""#);
    let provider = impatient.replace("[[auth]]", "[[providers.brisk.auth]]");
    let config = format!("{}[providers.brisk]\n{provider}", source("linear", "brisk", ""));
    let signed_now = |id: &str| {
        let body =
            json!({ "webhookTimestamp": jiff::Timestamp::now().as_millisecond() }).to_string();
        let signature = hmac_hex(SECRET, &[body.as_bytes()]);
        let webhook = Webhook::unsigned("/webhooks/linear", body);
        [id, "replayed"].map(|id| {
            webhook.clone().with("linear-signature", &signature).with("linear-delivery", id)
        })
    };
    let [from_before, _] = signed_now("before");
    let mut engine = project(&config).start();
    engine.terminate();
    let [missed, replayed] = signed_now("missed");
    engine.restart();

    until("it to recall when it began", || engine.post(&missed) == 200);
    engine.accept([replayed]);
    assert_eq!(
        (&engine.status()["events"], &engine.show("missed")["duplicates"]),
        (&json!(1), &json!(1))
    );
    assert_contains(refused(&engine, &from_before, 401, "stale_timestamp"), "raise `tolerance`");
}

#[test]
fn shopify_hears_401_for_every_bad_signature_even_on_a_topic_that_nobody_handles() {
    let engine = project(&source("shopify", "shopify", "")).start();
    let request =
        Webhook::unsigned("/webhooks/shopify", "{}").with("x-shopify-topic", "shop/redact");
    let with = |signature: &str| request.clone().with("x-shopify-hmac-sha256", signature);

    assert_contains(refused(&engine, &request, 401, "no_signature"), "x-shopify-hmac-sha256");
    refused(&engine, &with("not base64!"), 401, "malformed_signature");
    let detail = refused(&engine, &with(&("A".repeat(43) + "=")), 401, "wrong_signature");
    assert_contains(detail, "matches no secret");
}

#[test]
fn send_signs_for_every_provider_whose_secret_allows_it() {
    let page = fs::read_to_string(repository().join("docs/providers.md")).unwrap();
    let table = page.split("<!--").nth(1).unwrap().lines();
    let rows = table.filter_map(|row| row.strip_prefix("| `")?.split_once("` | "));
    let (shared, public): (Vec<_>, Vec<_>) =
        rows.partition(|(_, row)| row.contains("HMAC") || row.contains("basic auth"));
    let public: Vec<_> = public.iter().map(|(name, _)| *name).collect();
    assert_eq!((shared.len(), &public[..]), (34, &["discord", "paypal", "sendgrid", "sns"][..]));

    let sources = shared.iter().map(|(name, _)| {
        let source = source(name, name, &format!("public_url = '{PUBLIC_URL}'"));
        if *name == "postmark" { source.replace(SECRET, "user:password") } else { source }
    });
    let paypal = "[sources.paypal]\nprovider = 'paypal'\nwebhook_id = 'hook'";
    let engine = project(&(sources.collect::<String>() + paypal)).start();
    // With the mark that Windows editors put first.
    engine.write("event.json", "\u{FEFF}{\"note\": \"é\"}\r\n");

    for (name, _) in shared {
        let sent = engine.json(&["send", name, "event.json", "--type", "thing"]).remove(0);
        assert_eq!(
            *sent["ids"].as_array().unwrap(),
            column(&events(&engine, name), "id"),
            "{name}"
        );
        assert_eq!(sent["status"], 200, "{name}");
    }
    assert_eq!(engine.status()["events"], 34);
    assert_contains(engine.cli_error(&["send", "paypal", "event.json"]), "private key");
    assert_contains(engine.cli_error(&["send", "github", "event.json"]), "`--type`");
}

#[test]
fn the_provider_that_the_manual_defines_works_as_it_says() {
    let page = fs::read_to_string(repository().join("docs/providers.md")).unwrap();
    let example = page[page.find("[providers.acme]").unwrap()..].split("```").next().unwrap();
    let mut project = project(example);
    project.env.push(("ACME_SECRET".into(), SECRET.into()));
    let engine = project.start();
    let acme = |secret, body: &str| {
        let at = unix_now();
        let header = format!("t={at},s={}", hmac_hex(secret, &[format!("{at}.{body}").as_bytes()]));
        Webhook::unsigned("/webhooks/acme", body).with("acme-signature", &header)
    };

    let challenge = r#"{"topic":"verify","challenge":"c-1"}"#;
    assert_eq!(engine.send(&acme(SECRET, challenge)).text(), "c-1");
    refused(&engine, &acme("another", challenge), 401, "wrong_signature");
    engine.accept([acme(SECRET, r#"{"id":1,"topic":"order","action":"paid","data":{"id":7}}"#)]);
    engine.write("event.json", r#"{"id":2,"topic":"order"}"#);
    engine.cli(&["send", "acme", "event.json"]);

    let stored = events(&engine, "acme");
    assert_eq!(column(&stored, "id"), ["1", "2"]);
    assert_eq!(column(&stored, "type"), ["order.paid", "order"]);
    assert_eq!(stored[0]["ordering_key"], "7");
}
