//! Requests that others signed or sent.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac::HMAC_SHA256;
use serde_json::Value;

use super::mock::Hosts;
use super::signers::base64_mac;
use super::support::*;
use crate::harness::*;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The source `s{number}`. The clock cannot be set, so it takes any timestamp.
fn source_for(number: usize, vector: &Value, public_url: &str) -> String {
    let settings = [
        ("provider", "provider"),
        ("secrets", "secret"),
        ("verify_token", "verify_token"),
        ("webhook_id", "webhook_id"),
        ("topic_arns", "topic_arn"),
        ("endpoint_id", "endpoint_id"),
    ];
    let settings = settings.map(|(key, field)| {
        vector.get(field).map(|value| format!("{key} = {value}\n")).unwrap_or_default()
    });
    let settings = settings.concat();
    format!("[sources.s{number}]\ntolerance = 'off'\npublic_url = '{public_url}'\n{settings}")
}

fn request_for(number: usize, vector: &Value, query: &str, body: Vec<u8>) -> Webhook {
    let headers = vector["headers"].as_object().unwrap().iter();
    Webhook {
        method: vector["method"].as_str().unwrap().into(),
        path: format!("/webhooks/s{number}?{query}").trim_end_matches('?').into(),
        headers: headers
            .map(|(name, text)| (name.clone(), text.as_str().unwrap().into()))
            .collect(),
        body,
    }
}

fn url_and_query(vector: &Value) -> (&str, &str) {
    let url = vector["url"].as_str().unwrap();
    url.split_once('?').unwrap_or((url, ""))
}

/// The unit tests, which set the clock, cover these.
fn is_refused_for_its_age(vector: &Value) -> bool {
    ["stale", "-301s", "timestamp-in-seconds"]
        .iter()
        .any(|mark| vector["name"].as_str().unwrap().contains(mark))
}

#[test]
fn every_vector_gives_its_verdict_ids_types_and_handshake() {
    let Some(path) = shared("providers/vectors.jsonl") else {
        return;
    };
    let mut vectors = lines(&fs::read_to_string(path).unwrap());
    vectors.retain(|vector| !is_refused_for_its_age(vector));
    let sources = vectors.iter().enumerate();
    let sources = sources.map(|(number, it)| source_for(number, it, url_and_query(it).0));
    let mut project = project(&sources.collect::<String>());
    let hosts = Hosts::serve(&mut project);
    let links = vectors.iter().filter_map(|vector| vector["handshake"]["then_get"].as_str());
    let links: Vec<_> = links.inspect(|link| hosts.page(link, "")).collect();
    let engine = project.start();
    let mut api = engine.api_session();

    for (number, vector) in vectors.iter().enumerate() {
        let (name, handshake) = (&vector["name"], &vector["handshake"]);
        let body = BASE64_STANDARD.decode(vector["body_base64"].as_str().unwrap()).unwrap();
        let response = engine.send(&request_for(number, vector, url_and_query(vector).1, body));
        let mut stored: Vec<Value> =
            serde_json::from_slice(&api(&format!("events?source=s{number}"))).unwrap();
        stored.reverse();

        assert_eq!(stored.is_empty(), handshake.is_object() || vector["valid"] == false, "{name}");
        if handshake.is_object() {
            assert_eq!(handshake["status"], response.status, "{name}");
            match handshake.get("json") {
                Some(json) => assert_eq!(lines(&response.text())[0], *json, "{name}"),
                None => assert_eq!(response.text(), handshake["body"].as_str().unwrap_or("")),
            }
        } else if vector["valid"] == true {
            assert!(matches!(response.status, 200 | 204), "{name}: {response:?}");
            assert_names(vector, &stored);
        } else {
            assert!(matches!(response.status, 400 | 401) && response.body.is_empty(), "{name}");
        }
    }
    assert!(vectors.len() > 100);
    assert_eq!(hosts.fetched(), links);
}

fn assert_names(vector: &Value, stored: &[Value]) {
    let name = &vector["name"];
    if let Some(ids) = vector["event_ids"].as_array() {
        assert_eq!(*ids, column(stored, "id"), "{name}");
    }
    // GitLab's two names for a type are alternatives, not levels.
    let subtype = vector["subtype"].as_str().filter(|_| vector["provider"] != "gitlab");
    if let Some(kinds) = vector["event_types"].as_array() {
        let whole =
            |kind: &Value| kind.as_str().into_iter().chain(subtype).collect::<Vec<_>>().join(".");
        assert_eq!(kinds.iter().map(whole).collect::<Vec<_>>(), column(stored, "type"), "{name}");
    }
}

/// Each line names the library that signed it. The secrets and bodies are our own.
#[test]
fn requests_signed_by_the_official_libraries_are_accepted() {
    let requests = lines(include_str!("libraries.jsonl"));
    let sources = requests.iter().enumerate();
    let sources: String = sources.map(|(number, it)| source_for(number, it, PUBLIC_URL)).collect();
    let engine = project(&sources).start();

    for (number, request) in requests.iter().enumerate() {
        let text = |field: &str| request[field].as_str().unwrap();
        engine.accept([request_for(number, request, text("query"), text("body").into())]);
        let event = events(&engine, &format!("s{number}")).remove(0);
        assert_eq!((&event["id"], &event["type"]), (&request["id"], &request["type"]));
    }
}

#[test]
fn every_public_shopify_payload_is_typed_and_stored_byte_for_byte() {
    let Some(corpus) = shared("providers/corpus/shopify") else {
        return;
    };
    let engine = project(&source("shopify", "shopify", "")).start();
    let index = fs::read_to_string(corpus.join("topics.tsv")).unwrap();
    let sent = index.lines().map(|line| {
        let (file, topic) = line.split_once('\t').unwrap();
        let body = fs::read_to_string(corpus.join(file)).unwrap();
        engine.accept([Webhook::unsigned("/webhooks/shopify", body.clone())
            .with("x-shopify-hmac-sha256", &base64_mac(HMAC_SHA256, SECRET.as_bytes(), &body))
            .with("x-shopify-webhook-id", file)
            .with("x-shopify-topic", topic)]);
        (file, topic, body)
    });
    let sent: Vec<_> = sent.collect();

    let (stored, mut api) = (events(&engine, "shopify"), engine.api_session());
    assert_eq!(stored.len(), payloads(&corpus).len());
    for (event, (file, topic, body)) in stored.iter().zip(sent) {
        assert_eq!((&event["id"], &event["type"]), (&file.into(), &topic.into()));
        assert!(api(&format!("requests/{}/body", event["request"])) == body.as_bytes(), "{file}");
    }
}
