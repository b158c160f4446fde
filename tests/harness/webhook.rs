//! Requests as Stripe and GitHub sign them, written without the engine's own signing code.

use std::time::{SystemTime, UNIX_EPOCH};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

pub const STRIPE_SECRET: &str = "whsec_only_for_the_tests";
pub const GITHUB_SECRET: &str = "a github secret for the tests";

#[derive(Debug, Clone)]
pub struct Webhook {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

pub fn hmac_hex(secret: &str, parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    for part in parts {
        mac.update(part);
    }
    hex::encode(mac.finalize().into_bytes())
}

impl Webhook {
    pub fn unsigned(path: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { method: "POST".into(), path: path.into(), headers, body: body.into() }
    }

    pub fn get(path: &str) -> Self {
        Self { method: "GET".into(), path: path.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn stripe(body: impl Into<Vec<u8>>) -> Self {
        Self::unsigned("/webhooks/stripe", body).signed_by_stripe(STRIPE_SECRET, unix_now())
    }

    pub fn stripe_event(id: &str, kind: &str, created: u64, object: &Value) -> Self {
        Self::stripe(
            json!({ "id": id, "type": kind, "created": created, "data": { "object": object } })
                .to_string(),
        )
    }

    pub fn payment(id: &str) -> Self {
        let intent = json!({ "id": "pi_1", "amount": 500, "currency": "eur", "customer": null, "metadata": { "a": "b" } });
        Self::stripe_event(id, "payment_intent.succeeded", 1_700_000_000, &intent)
    }

    pub fn github(event: &str, delivery: &str, body: impl Into<Vec<u8>>) -> Self {
        let unsigned = Self::unsigned("/webhooks/github", body);
        let signature = format!("sha256={}", hmac_hex(GITHUB_SECRET, &[&unsigned.body]));
        unsigned
            .with("x-github-event", event)
            .with("x-github-delivery", delivery)
            .with("x-hub-signature-256", &signature)
    }

    pub fn signed_by_stripe(self, secret: &str, at: u64) -> Self {
        let signature = hmac_hex(secret, &[format!("{at}.").as_bytes(), &self.body]);
        self.with("stripe-signature", &format!("t={at},v1={signature}"))
    }

    pub fn to(self, path: &str) -> Self {
        Self { path: path.into(), ..self }
    }

    /// Sets a header, in place of any with its name.
    pub fn with(self, name: &str, value: &str) -> Self {
        let mut this = self.without(name);
        this.headers.push((name.into(), value.into()));
        this
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self
    }

    /// The request line and headers, with `framing` as the last header.
    pub fn head(&self, framing: &str) -> Vec<u8> {
        let mut lines = vec![format!("{} {} HTTP/1.1", self.method, self.path)];
        if !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")) {
            lines.push("host: localhost".into());
        }
        lines.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}")));
        format!("{}\r\n{framing}\r\n\r\n", lines.join("\r\n")).into_bytes()
    }

    pub fn bytes(&self) -> Vec<u8> {
        [self.head(&format!("content-length: {}", self.body.len())), self.body.clone()].concat()
    }
}
