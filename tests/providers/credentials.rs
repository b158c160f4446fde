//! What a request proves itself with is never kept.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::signers::twilio_signature;
use super::support::*;
use crate::harness::*;

/// Neither repeats any of its own letters, so compression leaves them readable.
const TOKEN: &str = "Zq7Xw2Kv9Jm4Hp6T";
const KEPT: &str = "Lr3Nc8Bd5Fg1Sy0W";

/// All that the engine has written, and all that it tells about refusals.
fn traces(mut engine: Engine) -> String {
    let mut traces = engine.cli(&["rejections", "--json"]) + &engine.metrics();
    engine.terminate();
    for file in fs::read_dir(engine.path("data")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        traces += &String::from_utf8_lossy(&bytes);
    }
    traces + &engine.log()
}

fn start(config: &str) -> Engine {
    let mut project = project(config);
    project.env.push(("RUST_LOG".into(), "debug".into()));
    project.start()
}

#[test]
fn credentials_in_headers_and_queries_reach_neither_disk_nor_log() {
    let config = [
        "[providers.linked]\nauth = [{ scheme = 'token', signature = '{query:token}' }]\n",
        &source("linked", "linked", "").replace(SECRET, TOKEN),
        &source("gitlab", "gitlab", "").replace(SECRET, TOKEN),
        &source("postmark", "postmark", "").replace(SECRET, &format!("user:{TOKEN}")),
        &source("meta", "meta", &format!("verify_token = '{TOKEN}'")),
    ];
    let engine = start(&config.concat());
    let basic = BASE64_STANDARD.encode(format!("user:{TOKEN}"));
    let post = |path: &str| Webhook::unsigned(&format!("/webhooks/{path}"), "{}");
    let link = format!("linked?token={TOKEN}");
    let handshake = format!("/webhooks/meta?hub.mode=subscribe&hub.verify_token={TOKEN}");

    engine.accept([
        // Proxies repeat the URL in headers.
        (post(&link).with("x-original-uri", &link).with("x-envoy-original-path", &link))
            .with("x-note", KEPT),
        post("gitlab").with("x-gitlab-token", TOKEN).with("cookie", TOKEN),
        post("postmark").with("authorization", &format!("Basic {basic}")),
        Webhook::get(&format!("{handshake}&hub.challenge=1")),
    ]);
    refused(&engine, &post(&format!("{link}x")), 401, "wrong_token");
    refused(&engine, &post(&format!("un{link}")), 404, "unknown_path");

    let traces = traces(engine);
    assert_eq!([KEPT, TOKEN, &basic].map(|text| traces.contains(text)), [true, false, false]);
}

#[test]
fn a_query_that_becomes_the_event_is_stored_without_the_urls_own_parameters() {
    let url = format!("{PUBLIC_URL}?Pass={TOKEN}");
    let engine = start(&source("calls", "twilio", &format!("public_url = '{url}'")));
    let query = format!("Pass={TOKEN}&token={TOKEN}&CallStatus=ringing&From={KEPT}");
    let get = |signed: &str| {
        Webhook::get(&format!("/webhooks/calls?{query}"))
            .with("x-twilio-signature", &twilio_signature(&format!("{signed}?{query}")))
    };
    engine.accept([get(PUBLIC_URL)]);
    refused(&engine, &get(&format!("{PUBLIC_URL}/")), 401, "wrong_url");
    assert_eq!(column(&events(&engine, "calls"), "type"), ["call.ringing"]);

    let traces = traces(engine);
    assert_eq!([KEPT, TOKEN].map(|text| traces.contains(text)), [true, false]);
}
