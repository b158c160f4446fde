//! Requests as the less usual providers sign them, written without the engine's signing code.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair};
use serde_json::{Value, json};

use super::support::{FORM, SECRET};
use crate::harness::*;

pub const CERTIFICATE: &str = include_str!("../../engine/src/providers/tests/signer.pem");
const RSA_KEY: &[u8] = include_bytes!("../../engine/src/providers/tests/signer.pk8");

pub const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:mail";
pub const SNS_CERTIFICATE: &str = "https://sns.eu-west-1.amazonaws.com/signer.pem";
pub const PAYPAL_CERTIFICATE: &str = "https://api.paypal.com/v1/notifications/certs/CERT-1";

pub fn base64_mac(algorithm: hmac::Algorithm, key: &[u8], text: &str) -> String {
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()))
}

fn rsa(text: &str) -> String {
    let key = RsaKeyPair::from_pkcs8(RSA_KEY).unwrap();
    let mut signed = vec![0; key.public().modulus_len()];
    key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signed)
        .unwrap();
    BASE64_STANDARD.encode(signed)
}

pub fn sns(kind: &str, id: &str, certificate: &str, more: &[(&str, &str)]) -> Webhook {
    let mut fields = BTreeMap::from([
        ("Message", "hello"),
        ("MessageId", id),
        ("Timestamp", "2027-01-01T00:00:00Z"),
        ("TopicArn", TOPIC),
        ("Type", kind),
    ]);
    fields.extend(more.iter().copied());
    let text: String = fields.iter().flat_map(|(name, value)| [name, "\n", value, "\n"]).collect();
    let signed = rsa(&text);
    fields.extend([
        ("Signature", &*signed),
        ("SignatureVersion", "2"),
        ("SigningCertURL", certificate),
    ]);
    Webhook::unsigned("/webhooks/sns", json!(fields).to_string())
        .with("content-type", "text/plain; charset=UTF-8")
}

pub fn crc(body: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(body);
    crc.sum()
}

/// For the webhook id `hook`.
pub fn paypal(transmission: &str, body: &str) -> Webhook {
    let time = format!("{:.0}", jiff::Timestamp::now());
    let signed = rsa(&format!("{transmission}|{time}|hook|{}", crc(body.as_bytes())));
    Webhook::unsigned("/webhooks/paypal", body)
        .with("paypal-transmission-id", transmission)
        .with("paypal-transmission-time", &time)
        .with("paypal-transmission-sig", &signed)
        .with("paypal-auth-algo", "SHA256withRSA")
        .with("paypal-cert-url", PAYPAL_CERTIFICATE)
}

/// The three values that Mailgun puts beside an event.
pub fn mailgun_signature(token: &str) -> Value {
    let timestamp = unix_now().to_string();
    let signature = hmac_hex(SECRET, &[timestamp.as_bytes(), token.as_bytes()]);
    json!({ "timestamp": timestamp, "token": token, "signature": signature })
}

pub fn adyen_item(reference: &str, reason: &str) -> Value {
    let text = format!("{reference}::Shop:order-1:500:EUR:AUTHORISATION:true");
    let signature = base64_mac(hmac::HMAC_SHA256, &hex::decode(SECRET).unwrap(), &text);
    json!({ "NotificationRequestItem": {
        "pspReference": reference, "merchantAccountCode": "Shop", "merchantReference": "order-1",
        "amount": { "value": 500, "currency": "EUR" }, "eventCode": "AUTHORISATION",
        "success": "true", "reason": reason, "additionalData": { "hmacSignature": signature },
    } })
}

pub fn adyen(items: &[Value]) -> Webhook {
    Webhook::unsigned("/webhooks/adyen", json!({ "notificationItems": items }).to_string())
}

/// A message, signed for `url` and posted to `path`.
pub fn twilio(url: &str, path: &str) -> Webhook {
    let text = format!("{url}Bodya bMessageSidSM1");
    Webhook::unsigned(path, "MessageSid=SM1&Body=a+b")
        .with("content-type", FORM)
        .with("x-twilio-signature", &twilio_signature(&text))
}

pub fn twilio_signature(text: &str) -> String {
    base64_mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET.as_bytes(), text)
}

pub struct SendGrid(EcdsaKeyPair);

impl SendGrid {
    pub fn new() -> Self {
        let (algorithm, random) = (&signature::ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let private = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(algorithm, private.as_ref(), &random).unwrap())
    }

    pub fn source(&self, name: &str, more: &str) -> String {
        let key = BASE64_STANDARD.encode(self.0.public_key());
        format!("[sources.{name}]\nprovider = 'sendgrid'\nsecrets = ['{key}']\n{more}\n")
    }

    pub fn batch(&self, events: &[&Value]) -> Webhook {
        let events: Vec<_> = events.iter().map(ToString::to_string).collect();
        let body = format!("[{}]\r\n", events.join(",\r\n"));
        let signed = self.0.sign(&SystemRandom::new(), format!("1{body}").as_bytes()).unwrap();
        Webhook::unsigned("/webhooks/sendgrid", body)
            .with("x-twilio-email-event-webhook-timestamp", "1")
            .with("x-twilio-email-event-webhook-signature", &BASE64_STANDARD.encode(signed))
    }
}
