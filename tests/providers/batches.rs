//! Requests that hold several events.

use ring::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256};
use serde_json::{Value, json};

use super::signers::*;
use super::support::*;
use crate::harness::script::{GUEST, queue_effect};
use crate::harness::*;

#[test]
fn each_event_of_a_batch_has_its_own_dedup_and_fate() {
    let (db, sendgrid) = (Postgres::start(), SendGrid::new());
    let config = GUEST.replace("stripe", "sendgrid") + &sendgrid.source("sendgrid", "");
    let engine = Engine::start(&db.url(), &config);
    let [a, c, d] =
        ["A", "C", "D"].map(|id| json!({ "sg_event_id": id, "steps": [queue_effect()] }));
    let b = json!({ "sg_event_id": "B", "steps": [queue_effect(), { "panic": "poison" }] });
    engine.accept([sendgrid.batch(&[&a, &b, &c]), sendgrid.batch(&[&c, &d])]);

    engine.until_idle();
    assert_eq!(db.effects(), ["A", "C", "D"]);
    assert_eq!(column(&events(&engine, "sendgrid"), "state"), ["done", "dead", "done", "done"]);
    assert_eq!(engine.show("C")["duplicates"], 1);
}

#[test]
fn a_hubspot_retry_is_a_duplicate_but_a_shared_event_id_is_not() {
    let engine =
        project(&source("crm", "hubspot", &format!("public_url = '{PUBLIC_URL}'"))).start();
    let batch = |attempt: u32| {
        let event = |object| json!({ "eventId": 1, "objectId": object, "attemptNumber": attempt });
        let (body, at) = (json!([event(10), event(11)]).to_string(), unix_now() * 1000);
        let text = format!("POST{PUBLIC_URL}{body}{at}");
        Webhook::unsigned("/webhooks/crm", body)
            .with("x-hubspot-signature-v3", &base64_mac(HMAC_SHA256, SECRET.as_bytes(), &text))
            .with("x-hubspot-request-timestamp", &at.to_string())
    };
    engine.accept([batch(0), batch(1)]);
    let duplicates = events(&engine, "crm").into_iter().map(|event| event["duplicates"].clone());
    assert_eq!(duplicates.collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn an_adyen_batch_is_split_and_one_bad_item_refuses_it_all() {
    let engine = project(&source("adyen", "adyen", "")).start();
    let [a, b, mut c] = ["a", "b", "c"].map(|reference| adyen_item(reference, ""));
    c["NotificationRequestItem"]["amount"]["value"] = 1.into();
    refused(&engine, &adyen(&[a.clone(), c]), 401, "wrong_signature");
    assert_eq!(engine.status()["events"], 0);

    assert_eq!(engine.send(&adyen(&[a, b])).text(), "[accepted]");
    let ids = ["a:AUTHORISATION:true", "b:AUTHORISATION:true"];
    assert_eq!(column(&events(&engine, "adyen"), "id"), ids);
}

#[test]
fn a_meta_handler_gets_one_message_or_status_at_a_time() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &(source("meta", "meta", "") + &recorder("one", "meta")));
    let batch = |value: Value| {
        let entry = json!({ "id": "1", "changes": [{ "field": "messages", "value": value }] });
        let body = json!({ "object": "whatsapp_business_account", "entry": [entry] }).to_string();
        let signature = format!("sha256={}", hmac_hex(SECRET, &[body.as_bytes()]));
        Webhook::unsigned("/webhooks/meta", body).with("x-hub-signature-256", &signature)
    };
    let status = |status| json!({ "id": "m0", "status": status });
    engine.accept([
        batch(
            json!({ "messages": [{ "id": "m1" }, { "id": "m2" }], "statuses": [status("sent")] }),
        ),
        batch(json!({ "statuses": [status("sent"), status("read")] })),
    ]);

    engine.until_idle();
    let rows = db.run(
        "SELECT id, jsonb_array_length(jsonb_path_query_array(value::jsonb, \
         '$.entry[*].changes[*].value.*[*]')) FROM seen ORDER BY id",
    );
    assert_eq!(rows, ["m0:read|1", "m0:sent|1", "m1|1", "m2|1"]);
}

#[test]
fn a_segment_batch_needs_the_operators_consent() {
    let config = source("wary", "segment", "") + &source("open", "segment", "trust_batches = true");
    let engine = project(&config).start();
    let first = r#"{"messageId":"a"}"#;
    let key = hmac::Key::new(HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET.as_bytes());
    let batch = Webhook::unsigned("/webhooks/wary", format!(r#"[{first},{{"messageId":"b"}}]"#))
        .with("x-signature", &hex::encode(hmac::sign(&key, first.as_bytes())));

    assert_contains(refused(&engine, &batch, 401, "unsigned_batch"), "`trust_batches = true`");
    engine.accept([batch.to("/webhooks/open")]);
    assert_eq!(column(&events(&engine, "open"), "id"), ["a", "b"]);
}
