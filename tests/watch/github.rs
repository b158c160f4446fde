//! Sweeping GitHub's hook deliveries.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::parameter;
use crate::harness::script::*;
use crate::harness::*;

const HOOK: &str = "/api/v3/repos/acme/shop/hooks/7/deliveries";

fn start(db: &Postgres, api: &Mock, keys: &str) -> Engine {
    let config = format!(
        "[sources.github]\nprovider = 'github'\nsecrets = '{GITHUB_SECRET}'
         [sources.github.sweep]\napi_url = '{}/api/v3/'\n{keys}\n{}",
        api.url(),
        GUEST.replace("stripe", "github")
    );
    let engine = Engine::start(&db.url(), &config);
    engine.until_logged(&["a sweep"]);
    engine
}

fn attempt(id: u64, guid: &str, at: u64) -> Value {
    let at = jiff::Timestamp::from_second(at.cast_signed()).unwrap();
    json!({ "id": id, "guid": guid, "delivered_at": at, "event": "issues", "status": "timed out" })
}

fn payload() -> String {
    format!(
        r#"{{"action": "opened", "big": 820982911946154509.10, "steps": [{}]}}"#,
        queue_effect()
    )
}

#[test]
fn missed_deliveries_are_fetched_and_the_token_goes_to_no_other_host() {
    let (db, elsewhere) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "[]")));
    let (open, limited) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
    let (is_open, other) = (open.clone(), elsewhere.url());
    let api = Mock::serve(move |asked| {
        assert_eq!(asked.header("authorization"), Some("Bearer a-token"));
        let now = unix_now() - 1;
        let page = |attempts: &[Value], next: &str| {
            let link = format!(
                r#"<{other}/a?cursor=back>; rel="prev", <{other}/b?cursor={next}>; rel="next""#
            );
            Reply::new(200, json!(attempts).to_string()).with("link", &link)
        };
        match (asked.target.strip_prefix(HOOK).unwrap(), parameter(asked, "cursor").as_deref()) {
            _ if !is_open.load(Ordering::SeqCst) => Reply::new(302, "").with("location", &other),
            ("/2", _) => Reply::new(404, ""),
            ("/1" | "/5", _) => {
                let headers =
                    json!({ "X-GitHub-Hook-ID": "7", "X-Hub-Signature-256": "sha256=00" });
                Reply::new(
                    200,
                    format!(r#"{{"request": {{"headers": {headers}, "payload": {}}}}}"#, payload()),
                )
            }
            (_, None) => page(&[attempt(5, "twice", now), attempt(4, "arrived", now)], "empty"),
            (_, Some("empty")) if !limited.swap(true, Ordering::SeqCst) => Reply::new(403, "")
                .with("x-ratelimit-remaining", "0")
                .with("x-ratelimit-reset", "1"),
            (_, Some("empty")) => page(&[], "last"),
            (_, Some("last")) => {
                let attempts = [
                    (3, "twice", now),
                    (2, "expired", now),
                    (1, "first", now),
                    (0, "old", now - 7_200),
                ];
                page(&attempts.map(|(id, guid, at)| attempt(id, guid, at)), "too-old")
            }
            other => panic!("asked for {other:?}"),
        }
    });
    let engine = start(&db, &api, "token = 'a-token'\nhook = 'repos/acme/shop/hooks/7'");
    assert_contains(engine.try_cli(&["sweep", "--since", "1h"]).stderr, "1 sweep stopped early");
    engine.accept([Webhook::github("issues", "arrived", payload())]);
    open.store(true, Ordering::SeqCst);

    let report = engine.json(&["sweep", "github", "--since", "1h"]).remove(0);
    assert_eq!(report["ids"], json!(["first", "twice"]));
    assert_eq!(["listed", "known", "unavailable"].map(|name| report[name].clone()), [4, 1, 1]);
    engine.until_idle();
    assert_eq!(db.effects(), ["arrived", "first", "twice"]);
    assert_eq!(engine.cli(&["show", "first", "--raw"]), payload());
    let shown = engine.show("first");
    assert_eq!(shown["type"], "issues.opened");
    assert!(
        shown.to_string().contains("x-github-hook-id") && !shown.to_string().contains("sha256=00")
    );
    assert_eq!(elsewhere.asked().len(), 0);
}

#[test]
fn an_app_signs_in_with_its_private_key() {
    let (db, api) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "[]")));
    let pem = repository().join("tests/watch/app-key.pem");
    let engine = start(&db, &api, &format!("app_id = 42\nprivate_key.file = '{}'", pem.display()));
    assert_contains(engine.cli(&["sweep"]), "0 events");

    let asked = api.asked().remove(0);
    assert_eq!(asked.target, "/api/v3/app/hook/deliveries?per_page=100");
    let token = asked.header("authorization").unwrap().strip_prefix("Bearer ").unwrap();
    let parts: Vec<_> =
        token.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
    let key =
        RsaKeyPair::from_der(PrivateKeyDer::from_pem_file(pem).unwrap().secret_der()).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public.verify(token.rsplit_once('.').unwrap().0.as_bytes(), &parts[2]).unwrap();
    let claims: Value = serde_json::from_slice(&parts[1]).unwrap();
    assert_eq!(claims["iss"], "42");
    assert!((claims["iat"].as_u64()..claims["exp"].as_u64()).contains(&Some(unix_now())));
}
