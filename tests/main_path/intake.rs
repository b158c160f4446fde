//! What senders are told, and what is stored.

use std::sync::Barrier;
use std::thread;

use serde_json::Value;

use crate::harness::script::{GUEST, plain};
use crate::harness::*;

#[test]
fn copies_that_arrive_at_once_are_stored_once_and_applied_once() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.cli(&["pause", "guest"]);

    let barrier = Barrier::new(50);
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                let mut connection = engine.connect();
                barrier.wait();
                assert_eq!(connection.send(&plain("evt_1")).unwrap().status, 200);
            });
        }
    });
    let status = engine.status();
    assert_eq!((&status["events"], &status["pending"]), (&1.into(), &1.into()));
    assert_eq!(engine.show("evt_1")["duplicates"], 49);
    assert!(db.effects().is_empty());

    engine.cli(&["resume", "guest"]);
    engine.until_idle();
    engine.accept([plain("evt_1")]);
    engine.until_idle();
    assert_eq!(db.effects(), ["evt_1"]);
}

#[test]
fn each_bad_request_gets_its_status_and_is_logged_with_its_reason() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "");
    let good = Webhook::payment("evt_1");
    let cases = [
        (good.clone().without("stripe-signature"), 400, "no_signature"),
        (good.clone().with("stripe-signature", "nonsense"), 401, "malformed_signature"),
        (good.clone().signed_by_stripe("whsec_another", unix_now()), 401, "wrong_signature"),
        (good.clone().signed_by_stripe(STRIPE_SECRET, unix_now() - 400), 401, "stale_timestamp"),
        (good.to("/webhooks/nobody"), 404, "unknown_path"),
    ];
    for (webhook, status, reason) in cases {
        let response = engine.send(&webhook);
        assert_eq!((response.status, response.body.len()), (status, 0), "{reason}");
        assert_eq!(engine.until_logged(&[reason])["status"], status);
        assert_eq!(engine.metric("webhooks_rejected_total", &[reason]), 1);
    }
    assert_eq!(engine.status()["events"], 0);
}

#[test]
fn an_authentic_body_that_is_not_json_is_stored() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "");
    let body = b"{\"id\": \xFF\x00 cut short";
    engine.accept([Webhook::stripe(body), Webhook::stripe(body), Webhook::stripe("")]);

    let events = engine.json(&["events"]);
    assert_eq!(events.len(), 2);
    assert_eq!(engine.cli_bytes(&["show", events[1]["id"].as_str().unwrap(), "--raw"]), body);
}

#[test]
fn an_event_that_no_handler_wants_is_kept_as_unrouted() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &GUEST.replace("\"*\"", "\"invoice.*\""));
    engine.accept([Webhook::payment("evt_1")]);

    let event = engine.json(&["events"]).remove(0);
    let fields = ["source", "id", "type", "state"].map(|field| event[field].as_str().unwrap());
    assert_eq!(fields, ["stripe", "evt_1", "payment_intent.succeeded", "unrouted"]);
    assert!(!engine.log().contains("ERROR"));
}

#[test]
fn a_connection_stays_open_between_requests() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "keep_alive = '3s'");
    let mut connection = engine.connect();
    assert_eq!(connection.send(&Webhook::payment("evt_1")).unwrap().status, 200);
    assert_eq!(connection.send(&Webhook::payment("evt_2")).unwrap().status, 200);
    // Under the default it would outlast the test's patience.
    assert_eq!(connection.response().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
}

#[test]
fn every_public_stripe_and_github_payload_is_typed_and_stored_byte_for_byte() {
    let Some(corpus) = shared("providers/corpus") else {
        return;
    };
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), super::builtins::BOTH);
    let mut expected = Vec::new();

    for (number, (event, body)) in payloads(&corpus.join("github")).into_iter().enumerate() {
        let action = serde_json::from_slice::<Value>(&body).unwrap()["action"]
            .as_str()
            .map(|action| format!(".{action}"));
        let id = format!("delivery-{number}");
        engine.accept([Webhook::github(&event, &id, body.clone())]);
        expected.push((id, event + &action.unwrap_or_default(), body));
    }
    for (number, (_, body)) in payloads(&corpus.join("stripe")).into_iter().enumerate() {
        // The public fixtures share their ids.
        let (json, id) =
            (serde_json::from_slice::<Value>(&body).unwrap(), format!("evt_corpus_{number}"));
        let body =
            String::from_utf8(body).unwrap().replace(&json["id"].to_string(), &format!("\"{id}\""));
        engine.accept([Webhook::stripe(body.clone())]);
        expected.push((id, json["type"].as_str().unwrap().to_owned(), body.into_bytes()));
    }

    assert_eq!(engine.until_idle()["dead"], 0);
    let stored = engine.json(&["events", "--limit", "10000"]);
    assert!(stored.len() == expected.len() && stored.len() > 100);
    for (event, (id, kind, body)) in stored.iter().rev().zip(expected) {
        assert_eq!((&event["id"], &event["type"]), (&id.into(), &kind.into()));
        assert!(
            engine.api(Webhook::get(&format!("/api/requests/{}/body", event["request"]))).body
                == body
        );
    }
    for table in ["payment_events", "payment_failures", "subscriptions"] {
        assert!(db.number(&format!("SELECT count(*) FROM {table}")) > 0, "{table}");
    }
}
