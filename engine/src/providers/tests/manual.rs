//! Keeps `docs/providers.md` true.

use std::{collections::BTreeSet, fs};

use super::*;
use crate::providers::provider::{Auth, Scheme};
use crate::providers::template::Field;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/providers.md");
const START: &str = "<!-- generated from the presets -->\n";
const END: &str = "<!-- end of generated -->";

fn scheme(auth: &Auth) -> &'static str {
    match auth.scheme {
        Scheme::HmacSha1 => "HMAC-SHA1",
        Scheme::HmacSha256 => "HMAC-SHA256",
        Scheme::HmacSha512 => "HMAC-SHA512",
        Scheme::Twilio => "HMAC-SHA1, HMAC-SHA256",
        Scheme::Ed25519 => "Ed25519",
        Scheme::EcdsaP256 => "ECDSA",
        Scheme::Token => "token",
        Scheme::Basic => "basic auth",
        Scheme::Sns | Scheme::Paypal => "RSA",
    }
}

fn row(name: &str) -> String {
    let provider = preset(name).unwrap().resolved().unwrap();
    let any = |test: &dyn Fn(&Auth) -> bool| provider.auth.iter().any(test);
    let list = |items: BTreeSet<String>| Vec::from_iter(items).join(", ");
    let needs = [
        ("`public_url`", any(&|auth| auth.signs(&Field::Url))),
        ("`topic_arns`", any(&|auth| auth.scheme == Scheme::Sns)),
        ("`webhook_id`", any(&|auth| auth.scheme == Scheme::Paypal)),
        ("`verify_token`", provider.handshake.iter().any(|reply| reply.verify_token.is_some())),
    ];
    let tolerances = provider.auth.iter().filter_map(|auth| match auth.tolerance? {
        Tolerance::Within(time) => Some(humantime::format_duration(time).to_string()),
        Tolerance::Off => None,
    });
    let show = |template: &Option<Template>, otherwise: &str| {
        let text = template.as_ref().map_or(otherwise.into(), ToString::to_string);
        text.replace('|', "\\|").replace("/entry/0/changes/0", "…")
    };
    let cells = [
        format!("`{name}`"),
        list(provider.auth.iter().map(|auth| scheme(auth).into()).collect()),
        list(needs.into_iter().filter(|need| need.1).map(|need| need.0.into()).collect()),
        list(tolerances.collect()),
        show(&provider.id, "content"),
        show(&provider.kind, ""),
        show(&provider.order_by, ""),
    ];
    format!("| {} |\n", cells.join(" | "))
}

#[test]
fn the_table_of_providers_matches_the_presets() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(START).unwrap();
    let (old, after) = rest.split_once(END).unwrap();
    let mut table = String::from(
        "| Provider | Proof | Also needs | Tolerance | Id | Type | Ordering key |\n|---|---|---|---|---|---|---|\n",
    );
    table.extend(preset_names().map(row));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, [before, START, &table, END, after].concat()).unwrap();
    } else {
        assert!(
            old == table,
            "docs/providers.md is stale; run `UPDATE_DOCS=1 cargo test --lib providers::tests::manual`"
        );
    }
}

#[test]
fn the_example_provider_accepts_the_request_that_the_page_describes() {
    let page = fs::read_to_string(PAGE).unwrap();
    let start = page.find("[providers.acme]").unwrap();
    let example = page[start..].split("```").next().unwrap();
    let config: toml::Table = example.parse().unwrap();
    let provider: Provider = config["providers"]["acme"].clone().try_into().unwrap();
    let acme = Endpoint::new(&provider, vec![key(SECRET)], options()).unwrap();
    let post = |body: &str| {
        let mac = hex::encode(hmac_sha256(SECRET.as_bytes(), format!("1800000000.{body}")));
        Post::new(body).header("acme-signature", &format!("t=1800000000,s={mac}"))
    };
    let event = post(r#"{"id":1,"topic":"order","action":"paid"}"#).event(&acme);
    assert_eq!((event.id.as_str(), event.kind.as_str()), ("1", "order.paid"));
    assert_eq!(post(r#"{"topic":"verify","challenge":"c"}"#).handshake(&acme).body, "c");
}
