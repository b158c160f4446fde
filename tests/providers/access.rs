//! Who may send: the allow-list, proxies, and sources that are open to all.

use super::support::*;
use crate::harness::*;

fn forwarded_for(addresses: &str) -> Webhook {
    Webhook::payment("evt_1").with("x-forwarded-for", addresses)
}

#[test]
fn a_forwarded_address_counts_only_when_a_trusted_proxy_gives_it() {
    let source = stripe("allow_from = ['192.0.2.0/24', '2001:db8::1']");
    let engine = project(&source).start();
    let peer_refused = |request: &Webhook| {
        refused(&engine, request, 401, "address_not_allowed");
        engine.json(&["rejections"])[0]["peer"].clone()
    };
    assert_eq!(peer_refused(&forwarded_for("192.0.2.1")), "127.0.0.1");

    configure(&engine, &format!("trusted_proxies = ['127.0.0.1', '10.0.0.0/8']\n{source}"));
    engine.cli(&["reload"]);
    let allowed = ["192.0.2.1", "2001:db8::1", "[2001:db8::1]", "junk, 192.0.2.1:4711, 10.1.1.1"];
    engine.accept(allowed.map(forwarded_for));
    assert_eq!(peer_refused(&forwarded_for("192.0.2.1, 198.51.100.7")), "198.51.100.7");
    assert_eq!(peer_refused(&Webhook::payment("evt_1")), "127.0.0.1");
    assert!(peer_refused(&forwarded_for("192.0.2.1, unknown")).is_null());
    refused(&engine, &forwarded_for("192.0.2.1").without("stripe-signature"), 400, "no_signature");
}

#[test]
fn a_source_takes_unsigned_requests_only_if_it_says_so() {
    let open = "[providers.plain]\nid = '{/id}'\n[sources.open]\nprovider = 'plain'\n";
    let project = project(&format!("{open}allow_from = ['127.0.0.1']"));
    assert_contains(project.cli_error(&["serve"]), "`unauthenticated = true`");

    configure(&project, &format!("{open}allow_from = ['127.0.0.1']\nunauthenticated = true"));
    let engine = project.start();
    engine.accept([Webhook::unsigned("/webhooks/open", r#"{"id":"a"}"#)]);
    assert_eq!(column(&events(&engine, "open"), "id"), ["a"]);
}
