//! A signed request of one size for every provider that uses an HMAC.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};

use super::signers::{adyen_item, mailgun_signature, twilio_signature};
use super::support::{FORM, PUBLIC_URL, SECRET};
use crate::harness::{Webhook, hmac_hex, unix_now};

pub const SIZE: usize = 2500;

/// A provider, perhaps with `-form`, and its body. `ID` is new each time, `NOW` is in seconds, and
/// `…` is filled to the size.
pub const SAMPLES: &[(&str, &str)] = &[
    ("stripe", r#"{"id":"ID","created":NOW,"data":{"object":{"id":"ID",…}},"type":"a"}"#),
    ("adyen", r#"{"notificationItems":[{"NotificationRequestItem":{"more":{…},ITEM}]}"#),
    ("bitbucket", r#"{"repository":{"uuid":"r",…},"pullrequest":{"id":"ID"}}"#),
    ("clerk", USUAL),
    ("github", r#"{"action":"a","pull_request":{"number":"ID",…},"repository":{"id":1}}"#),
    ("gitlab", r#"{"object_kind":"a","project":{"id":1},"object_attributes":{"id":"ID",…}}"#),
    ("hubspot", r#"[{"eventId":"ID","portalId":1,"objectId":"ID","subscriptionType":"a",…}]"#),
    ("intercom", r#"{"id":"ID","topic":"a","data":{"item":{"id":"ID",…}}}"#),
    (
        "lemonsqueezy",
        r#"{"meta":{"event_name":"a"},"data":{"type":"a","id":"ID","attributes":{…}}}"#,
    ),
    ("linear", r#"{"type":"a","action":"b","data":{"id":"ID",…},"webhookTimestamp":NOW000}"#),
    ("mailgun", r#"{"signature":TRIPLE,"event-data":{"id":"ID","event":"a","timestamp":NOW,…}}"#),
    ("mailgun-form", "TRIPLE&…"),
    ("meta", r#"{"entry":[{"changes":[{"field":"a","value":{"messages":[{"id":"ID",…}]}}]}]}"#),
    ("openai", USUAL),
    ("paddle", r#"{"event_id":"ID","event_type":"a","data":{"id":"ID",…}}"#),
    ("pagerduty", r#"{"event":{"id":"ID","event_type":"a","data":{"id":"ID",…}}}"#),
    ("paystack", r#"{"event":"a","data":{"reference":"ID",…}}"#),
    ("polar", USUAL),
    ("razorpay", r#"{"event":"a","payload":{"payment":{"entity":{"id":"ID",…}}}}"#),
    ("resend", USUAL),
    ("segment", r#"{"messageId":"ID","type":"a","userId":"ID","properties":{…}}"#),
    ("sentry", r#"{"action":"a","data":{"issue":{"id":"ID",…}}}"#),
    ("shopify", r#"{"id":"ID",…}"#),
    ("slack", r#"{"event_id":"ID","type":"event_callback","event":{"type":"a","channel":"ID",…}}"#),
    ("slack-form", "payload=%7B%22type%22%3A%22a%22%2C%22trigger_id%22%3A%22ID%22%2C…%7D"),
    ("square", r#"{"event_id":"ID","type":"a","data":{"id":"ID","object":{…}}}"#),
    ("standard_webhooks", USUAL),
    ("supabase", r#"{"metadata":{"name":"a"},"user":{"id":"ID",…}}"#),
    ("svix", USUAL),
    ("twilio-form", "MessageSid=ID&MessageStatus=sent&…"),
    ("typeform", r#"{"event_id":"ID","event_type":"a","form_response":{"token":"ID",…}}"#),
    ("vercel", r#"{"id":"ID","type":"a","payload":{"deployment":{"id":"ID",…}}}"#),
    ("woocommerce", r#"{"id":"ID",…}"#),
    (
        "zendesk",
        r#"{"id":"ID","type":"a","subject":"ID","zendesk_event_version":"1","detail":{…}}"#,
    ),
    ("zoom", r#"{"event":"a","event_ts":NOW000,"payload":{"object":{"id":"ID",…}}}"#),
];
const USUAL: &str = r#"{"type":"a","timestamp":NOW,"data":{"id":"ID",…}}"#;

pub fn provider(sample: &str) -> &str {
    sample.trim_end_matches("-form")
}

pub fn request(sample: &str, shape: &str) -> Webhook {
    let id = format!("{:024x}", fastrand::u128(..1 << 96));
    let mut body = shape.replace("ID", &id).replace("NOW", &unix_now().to_string());
    match sample {
        "adyen" => {
            let item = adyen_item(&id, "")["NotificationRequestItem"].to_string();
            body = body.replace("ITEM", &item[1..]);
        }
        "mailgun" => body = body.replace("TRIPLE", &mailgun_signature(&id).to_string()),
        "mailgun-form" => {
            let json = mailgun_signature(&id).to_string().replace(['{', '}', '"'], "");
            body = body.replace("TRIPLE", &json.replace(':', "=").replace(',', "&"));
        }
        _ => {}
    }
    let body = body.replace('…', &filling(sample, SIZE + '…'.len_utf8() - body.len()));
    let mut request = Webhook::unsigned(&format!("/webhooks/{sample}"), body.clone());
    if sample.ends_with("-form") {
        request = request.with("content-type", FORM);
    }
    let headers = headers(provider(sample), &id, &body);
    headers.iter().fold(request, |request, (name, value)| request.with(name, value))
}

/// Fields of about 35 bytes, as a Stripe event has, in no order. The last takes what room is left.
fn filling(sample: &str, size: usize) -> String {
    let (form, escaped) = (["", "=", "", "&"], ["%22", "%22%3A%22", "%22", "%2C"]);
    let ([open, middle, close, comma], values) = match sample {
        "slack-form" => (escaped, ["Ada+Lovelace", "succeeded", "a%40example.test"]),
        _ if sample.ends_with("-form") => (form, ["Ada+Lovelace", "succeeded", "a%40example.test"]),
        _ => (["\"", "\":\"", "\"", ","], ["Ada Lovelace", "succeeded", "a@example.test"]),
    };
    let (mut text, mut random) = (String::new(), fastrand::Rng::with_seed(1));
    while text.len() + 100 < size {
        let name = format!("{:08x}_description", random.u32(..));
        text.extend([open, &name, middle, values[random.usize(..3)], close, comma]);
    }
    text.extend([open, "rest", middle]);
    let rest = "x".repeat(size - text.len() - close.len());
    text + &rest + close
}

fn headers(provider: &str, id: &str, body: &str) -> Vec<(&'static str, String)> {
    let mac = |algorithm, key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes())
    };
    let hex = |before: &str| hmac_hex(SECRET, &[before.as_bytes(), body.as_bytes()]);
    let hex_by = |algorithm| hex::encode(mac(algorithm, SECRET.as_bytes(), body));
    let sha1 = || hex_by(HMAC_SHA1_FOR_LEGACY_USE_ONLY);
    let base64 = |text: &str| BASE64_STANDARD.encode(mac(HMAC_SHA256, SECRET.as_bytes(), text));
    let at = unix_now();
    let (id, kind, time) =
        (|name| (name, id.to_owned()), |name| (name, "a".into()), at.to_string());
    let v0 = || format!("v0={}", hex(&format!("v0:{at}:")));
    match provider {
        "adyen" | "mailgun" => vec![],
        "stripe" => vec![("stripe-signature", format!("t={at},v1={}", hex(&format!("{at}."))))],
        "paddle" => vec![("paddle-signature", format!("ts={at};h1={}", hex(&format!("{at}:"))))],
        "bitbucket" => vec![
            ("x-hub-signature", format!("sha256={}", hex(""))),
            id("x-request-uuid"),
            kind("x-event-key"),
        ],
        "github" | "meta" => vec![
            ("x-hub-signature-256", format!("sha256={}", hex(""))),
            id("x-github-delivery"),
            kind("x-github-event"),
        ],
        "hubspot" => vec![
            ("x-hubspot-signature-v3", base64(&format!("POST{PUBLIC_URL}{body}{at}000"))),
            ("x-hubspot-request-timestamp", format!("{at}000")),
        ],
        "intercom" => vec![("x-hub-signature", format!("sha1={}", sha1()))],
        "lemonsqueezy" => vec![("x-signature", hex(""))],
        "linear" => vec![("linear-signature", hex("")), id("linear-delivery")],
        "pagerduty" => vec![("x-pagerduty-signature", format!("v1={}", hex("")))],
        "paystack" => vec![("x-paystack-signature", hex_by(HMAC_SHA512))],
        "razorpay" => vec![("x-razorpay-signature", hex("")), id("x-razorpay-event-id")],
        "segment" => vec![("x-signature", sha1())],
        "sentry" => vec![("sentry-hook-signature", hex("")), kind("sentry-hook-resource")],
        "shopify" => vec![
            ("x-shopify-hmac-sha256", base64(body)),
            id("x-shopify-webhook-id"),
            kind("x-shopify-topic"),
        ],
        "slack" => vec![("x-slack-signature", v0()), ("x-slack-request-timestamp", time)],
        "zoom" => vec![("x-zm-signature", v0()), ("x-zm-request-timestamp", time)],
        "square" => vec![("x-square-hmacsha256-signature", base64(&format!("{PUBLIC_URL}{body}")))],
        "twilio" => {
            let mut fields: Vec<_> = form_urlencoded::parse(body.as_bytes()).collect();
            fields.sort();
            let text: String = fields.iter().flat_map(|(name, value)| [&**name, value]).collect();
            let signature = twilio_signature(&format!("{PUBLIC_URL}{text}"));
            vec![("x-twilio-signature", signature), id("i-twilio-idempotency-token")]
        }
        "typeform" => vec![("typeform-signature", format!("sha256={}", base64(body)))],
        "vercel" => vec![("x-vercel-signature", sha1())],
        "woocommerce" => vec![("x-wc-webhook-signature", base64(body)), kind("x-wc-webhook-topic")],
        "zendesk" => vec![
            ("x-zendesk-webhook-signature", base64(&format!("2027-01-01T00:00:00Z{body}"))),
            ("x-zendesk-webhook-signature-timestamp", "2027-01-01T00:00:00Z".into()),
        ],
        _ => {
            let (id, key) = (id("webhook-id"), BASE64_STANDARD.decode(SECRET).unwrap());
            let signed = mac(HMAC_SHA256, &key, &format!("{}.{at}.{body}", id.1));
            let signature = format!("v1,{}", BASE64_STANDARD.encode(signed));
            vec![("webhook-signature", signature), ("webhook-timestamp", time), id]
        }
    }
}

/// The secret to configure. Those that follow Standard Webhooks are told apart by its prefix.
pub fn secret(provider: &str) -> String {
    let standard =
        ["clerk", "gitlab", "openai", "polar", "resend", "standard_webhooks", "supabase", "svix"];
    format!("{}{SECRET}", if standard.contains(&provider) { "whsec_" } else { "" })
}
