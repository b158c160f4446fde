//! Where a request may arrive, and which URL it is checked against.

use super::signers::twilio;
use super::support::*;
use crate::harness::*;

#[test]
fn a_trailing_slash_a_query_and_an_alias_all_reach_the_source_without_a_redirect() {
    let engine = project(&stripe("paths = ['/webhooks/stripe', '/legacy/pay/']")).start();
    let paths =
        ["/webhooks/stripe", "/webhooks/stripe/", "/webhooks/stripe?version=2", "/legacy/pay"];
    engine.accept(paths.map(|path| Webhook::payment(path).to(path)));
    assert_eq!(column(&events(&engine, "stripe"), "id"), paths);

    refused(&engine, &Webhook::payment("evt_1").to("/webhooks/strip?a=b"), 404, "unknown_path");
    assert_eq!(engine.json(&["rejections"])[0]["path"], "/webhooks/strip");
    assert_eq!(engine.metric("webhooks_rejected_total", &["unknown_path"]), 1);
}

#[test]
fn a_signed_url_is_checked_against_the_public_one_whatever_a_proxy_says() {
    let public = "https://hooks.example.test/webhooks/sms";
    let engine = project(&source("sms", "twilio", "")).start();
    let request = twilio(&format!("{public}?x=a%20b"), "/webhooks/sms?x=a%20b");
    let forwarded = |host: &str| {
        (request.clone().with("x-forwarded-host", host).with("x-forwarded-proto", "https"))
            .with("forwarded", &format!("host={host};proto=https"))
    };
    let detail = refused(&engine, &forwarded("hooks.example.test"), 401, "wrong_signature");
    assert_contains(detail, "`public_url`");

    configure(&engine, &source("sms", "twilio", &format!("public_url = '{public}'")));
    engine.cli(&["reload"]);
    for request in [request.clone(), forwarded("other.example.test")] {
        let response = engine.send(&request);
        assert_eq!((response.status, &*response.text()), (200, "<Response/>"));
    }

    let plain = public.replace("https", "http");
    let detail = refused(&engine, &twilio(&plain, "/webhooks/sms"), 401, "wrong_url");
    assert_contains(detail, &format!("signed for another URL: {plain}"));
}
