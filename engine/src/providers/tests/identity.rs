//! What counts as one event, and as the same event.

use super::*;

fn adyen_batch(items: &[(&str, &str)]) -> String {
    let items = items.iter().map(|(psp, reference)| {
        format!(r#"{{"NotificationRequestItem":{{"pspReference":"{psp}","merchantReference":"{reference}","amount":{{"value":5}},"eventCode":"CAPTURE","success":"true"}}}}"#)
    });
    format!(r#"{{"notificationItems":[{}]}}"#, items.collect::<Vec<_>>().join(","))
}

#[test]
fn an_event_has_its_id_type_ordering_key_and_time() {
    let stripe = source("stripe");
    for created in [
        "1700000000",
        "1700000000000",
        "1700000000.0",
        "\"2023-11-14T22:13:20Z\"",
        "\"2023-11-14T22:13:20\"",
    ] {
        let body = format!(
            r#"{{"id":820982911946154509,"type":"a.b","created":{created},"data":{{"object":{{"id":"sub_1"}}}}}}"#
        );
        let event = Post::signed(&stripe, body).event(&stripe);
        assert_eq!((event.id.as_str(), event.kind.as_str()), ("820982911946154509", "a.b"));
        assert_eq!(event.ordering_key.as_deref(), Some("sub_1"));
        assert_eq!(event.occurred_at, Timestamp::from_second(1_700_000_000).ok());
    }
}

#[test]
fn unusable_ids_never_merge_different_events() {
    let stripe = source("stripe");
    let long = format!("\"{}\"", "x".repeat(5000));
    let ids =
        ["null", "\"\"", "{}", r#""\ud83d""#, r#""\ud83e""#, r#""a\u0000""#, &long].map(|id| {
            let event = Post::signed(&stripe, format!(r#"{{"id":{id}}}"#)).event(&stripe);
            assert!(event.id.starts_with("sha256-"));
            event.id
        });
    assert_eq!(std::collections::BTreeSet::from(ids).len(), 7);
}

#[test]
fn a_source_can_name_events_by_several_fields() {
    let options = Options {
        id: Some(template("{/mail}:{/step}")),
        kind: Some(template("mail.{/step}")),
        order_by: Some(template("{/mail}")),
        ..options()
    };
    let hubspot = source_with("hubspot", SECRET, options);
    let body = r#"[{"eventId":1,"mail":"m","step":"open"},{"eventId":2,"mail":"m","step":"open"}]"#;
    for event in Post::signed(&hubspot, body).accepted(&hubspot).events {
        assert_eq!((dedup_key(&event), event.kind.as_str()), ("m:open", "mail.open"));
        assert_eq!(event.ordering_key.as_deref(), Some("m"));
    }
}

#[test]
fn an_item_without_an_id_keeps_its_name_from_batch_to_batch() {
    let segment = source("segment");
    let first = Post::signed(&segment, "[{\"n\":1},\r\n7,\r\n{\"n\":2}]\r\n");
    assert_eq!(first.json(&segment), [r#"{"n":1}"#, "7", r#"{"n":2}"#]);
    let events = first.accepted(&segment).events;
    assert_ne!(events[0].id, events[2].id);
    assert_eq!(events[2].id, Post::signed(&segment, r#"[{"n":2}]"#).event(&segment).id);
    assert_eq!(Post::signed(&segment, "[]").json(&segment), ["[]"]);
}

#[test]
fn hubspot_events_that_share_an_id_stay_apart_and_retries_merge() {
    let hubspot = source("hubspot");
    let body = r#"[{"eventId":1,"objectId":1,"attemptNumber":0},{"eventId":1,"objectId":2},{"eventId":1,"objectId":1,"attemptNumber":1}]"#;
    let events = Post::signed(&hubspot, body).accepted(&hubspot).events;
    assert_ne!(dedup_key(&events[0]), dedup_key(&events[1]));
    assert_eq!(dedup_key(&events[0]), dedup_key(&events[2]));
}

#[test]
fn a_batch_signed_by_its_first_event_needs_the_sources_consent() {
    let captured = Post::signed(&source("segment"), r#"{"messageId":"a"}"#);
    captured.clone().body(r#"[{"messageId":"a"}]"#).accepted(&source("segment"));
    let batch = captured.body(r#"[{"messageId":"a"},{"messageId":"b"}]"#);
    assert_eq!(batch.refused(&source("segment")).reason, "unsigned_batch");
    let trusting = source_with("segment", SECRET, Options { trust_batches: true, ..options() });
    assert_eq!(batch.accepted(&trusting).events.len(), 2);
}

#[test]
fn a_captured_mailgun_token_is_a_duplicate_whatever_it_carries() {
    for id in [None, Some(template("{/event-data/id}"))] {
        let mailgun = source_with(
            "mailgun",
            SECRET,
            Options { id, tolerance: Some(Tolerance::Off), ..options() },
        );
        let captured =
            Post::signed(&mailgun, r#"{"signature":{"token":"abc"},"event-data":{"id":"real"}}"#);
        let real = captured.event(&mailgun);
        let swapped = captured.replace("real", "forged");
        let shifted = swapped.clone().replace("1800000000", "180000000").replace("\"abc", "\"0abc");
        for forged in [swapped, shifted] {
            assert_eq!(dedup_key(&forged.event(&mailgun)), dedup_key(&real));
        }
        let retry = Post::signed(&mailgun, r#"{"event-data":{"id":"real"}}"#).event(&mailgun);
        assert!(real.alias.is_some() && retry.alias == real.alias);
    }
}

#[test]
fn a_second_token_in_a_form_cannot_hide_the_signed_one() {
    let mailgun = source("mailgun");
    let captured = Post::signed_as(&mailgun, FORM, "subject=a");
    captured.accepted(&mailgun);
    for extra in ["x".into(), "x".repeat(5000)] {
        captured.clone().replace("subject=a", &format!("token={extra}")).refused(&mailgun);
    }
}

#[test]
fn every_adyen_item_needs_its_own_signature() {
    let adyen = source("adyen");
    let post = Post::signed(&adyen, adyen_batch(&[("1", "a"), ("2", "b")]));
    let accepted = post.accepted(&adyen);
    assert_eq!(accepted.events[1].id, "2:CAPTURE:true");
    assert_eq!(accepted.answer.body, "[accepted]");
    assert_eq!(post.clone().replace("\"b\"", "\"c\"").refused(&adyen).status, 401);
    assert_eq!(post.replace("]", ",{}]").refused(&adyen).status, 401);
    assert_eq!(Post::new(adyen_batch(&[])).refused(&adyen).status, 400);
}

#[test]
fn moving_a_colon_between_adyen_fields_makes_no_new_event() {
    let adyen = source("adyen");
    let captured = Post::signed(&adyen, adyen_batch(&[("1", ":a")]));
    let shifted = captured.clone().replace("\"1\"", "\"1:\"").replace("\":a\"", "\"a\"");
    assert_eq!(dedup_key(&shifted.event(&adyen)), dedup_key(&captured.event(&adyen)));
}

#[test]
fn each_meta_update_is_an_event_in_an_envelope_of_its_own() {
    let meta = source("meta");
    let body = r#"{"object":"page","entry":[
        {"id":"7","changes":[
            {"field":"messages","value":{"metadata":{"phone":"9"},
                "contacts":[{"wa_id":"1"},{"wa_id":"2"}],
                "messages":[{"id":"a","from":"1"},{"id":"b","from":"2"}],
                "statuses":[{"id":"c","status":"sent"},{"id":"c","status":"read"}]}},
            {"field":"feed","value":"text"}]},
        {"id":"8","messaging":[{"message":{"mid":"d"}}]}]}"#;
    let post = Post::signed(&meta, body);
    let events = post.accepted(&meta).events;
    let names: Vec<_> = events
        .iter()
        .map(|event| (event.id.split('-').next().unwrap(), event.kind.as_str()))
        .collect();
    assert_eq!(
        names,
        [
            ("a", "messages"),
            ("b", "messages"),
            ("c:sent", "messages"),
            ("c:read", "messages"),
            ("sha256", "feed"),
            ("d", "page")
        ]
    );
    let second: serde_json::Value = serde_json::from_str(&post.json(&meta)[1]).unwrap();
    let value = serde_json::json!({"metadata":{"phone":"9"},"contacts":[{"wa_id":"2"}],"messages":[{"id":"b","from":"2"}]});
    assert_eq!(
        second,
        serde_json::json!({"object":"page","entry":[{"id":"7","changes":[{"field":"messages","value":value}]}]})
    );
}

#[test]
fn a_meta_envelope_too_costly_to_copy_stays_one_event() {
    let meta = source("meta");
    let body = format!(r#"{{"note":"{}","entry":[{}{{}}]}}"#, "x".repeat(5000), "{},".repeat(1000));
    assert_eq!(Post::signed(&meta, &body).json(&meta), [body]);
}
