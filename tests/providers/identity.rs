//! Which requests are one event, and what a captured signature can bring in.

use serde_json::json;

use super::signers::*;
use super::support::*;
use crate::harness::*;

#[test]
fn one_delivery_id_is_one_event_for_each_source_and_another_body_is_kept_as_a_clash() {
    let db = Postgres::start();
    let second = source("app", "github", "").replace(SECRET, GITHUB_SECRET);
    let handlers = recorder("first", "github") + &recorder("second", "app");
    let engine = Engine::start(&db.url(), &(second + &handlers));
    let push = |body| Webhook::github("push", "guid", body);
    engine.accept([push("[1]"), push("[1]"), push("[1]").to("/webhooks/app"), push("[2]")]);

    engine.until_idle();
    assert_eq!(db.run("SELECT id, value FROM seen"), ["guid|[1]"; 2]);
    assert_eq!(engine.json(&["show", "guid"]).len(), 2);
    let raw = ["show", "guid", "--source", "github", "--raw"];
    assert_eq!(engine.cli(&raw), "[1]");
    assert_eq!(engine.cli(&[&raw[..], &["--clash", "1"]].concat()), "[2]");
    engine.until_logged(&["guid", "content differs"]);
}

#[test]
fn events_without_a_steady_id_are_known_by_their_content_or_by_chosen_fields() {
    let (db, sendgrid) = (Postgres::start(), SendGrid::new());
    let config = sendgrid.source("sendgrid", "")
        + &sendgrid.source("keyed", "id = '{/email}:{/event}:{/timestamp}'")
        + &recorder("first", "sendgrid")
        + &recorder("second", "keyed");
    let engine = Engine::start(&db.url(), &config);

    let (a, b) =
        (json!({ "email": "a", "event": "open" }), json!({ "email": "b", "event": "open" }));
    engine.accept([sendgrid.batch(&[&a]), sendgrid.batch(&[&b, &a])]);
    let copy = |id| json!({ "email": "c", "event": "open", "timestamp": 7, "sg_event_id": id });
    engine.accept(["x", "y"].map(|id| sendgrid.batch(&[&copy(id)]).to("/webhooks/keyed")));

    engine.until_idle();
    assert_eq!(db.run("SELECT value::json->>'email' FROM seen ORDER BY 1"), ["a", "b", "c"]);
    assert_eq!(column(&events(&engine, "keyed"), "id"), ["c:open:7"]);
}

#[test]
fn ids_that_differ_only_beyond_a_floats_digits_are_two_events() {
    let engine = project(&stripe("")).start();
    let ids = ["820982911946154508", "820982911946154509"];
    engine.accept(ids.map(|id| Webhook::stripe(format!(r#"{{"id":{id}}}"#))));
    assert_eq!(column(&events(&engine, "stripe"), "id"), ids);
}

/// Sends the genuine request, restarts, sends the others, and gives what the handler saw.
fn applied(provider: &str, source: &str, genuine: Webhook, later: Vec<Webhook>) -> Vec<String> {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), &(source.to_owned() + &recorder("record", provider)));
    engine.accept([genuine]);
    engine.restart();
    engine.accept(later);
    engine.until_idle();
    db.run("SELECT id, value LIKE '%forged%' FROM seen ORDER BY id")
}

#[test]
fn a_captured_mailgun_signature_brings_in_no_new_event() {
    let (first, retry) = (mailgun_signature("token-1"), mailgun_signature("token-2"));
    let mail = |signature, id| {
        let body = json!({ "signature": signature, "event-data": { "id": id, "event": "opened" } });
        Webhook::unsigned("/webhooks/mailgun", body.to_string())
    };
    let later = vec![mail(&first, "forged"), mail(&retry, "real"), mail(&retry, "forged too")];
    let source = source("mailgun", "mailgun", "");
    assert_eq!(applied("mailgun", &source, mail(&first, "real"), later), ["real|f"]);
}

#[test]
fn a_captured_adyen_signature_brings_in_no_new_content() {
    let item = |reason| adyen(&[adyen_item("psp-1", reason)]);
    let seen = applied("adyen", &source("adyen", "adyen", ""), item("real"), vec![item("forged")]);
    assert_eq!(seen, ["psp-1:AUTHORISATION:true|f"]);
}

#[test]
fn a_captured_paypal_signature_brings_in_no_body_with_the_same_checksum() {
    let (real, forged) = (r#"{"id":"gnyijstj"}"#, r#"{"id":"etislvlf"}"#);
    assert_eq!(crc(real.as_bytes()), crc(forged.as_bytes()));
    let captured = |transmission| Webhook { body: forged.into(), ..paypal(transmission, real) };
    let source = format!(
        "[sources.paypal]\nprovider = 'paypal'\nwebhook_id = 'hook'\nsecrets = '''{CERTIFICATE}'''\n"
    );
    let later = vec![captured("t-1"), paypal("t-2", real), captured("t-2")];
    assert_eq!(applied("paypal", &source, paypal("t-1", real), later), ["gnyijstj|f"]);
}
