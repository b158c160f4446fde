//! What the engine adds to a call. No error here quotes a secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use sha2::Sha256;

use crate::event::Moment;

/// Standard Webhooks' least.
const SHORTEST_KEY: usize = 24;
/// Blanking a shorter secret out of answers would spoil innocent text.
const SHORTEST_HIDDEN: usize = 8;

#[derive(Clone)]
pub enum Credential {
    Header {
        kind: &'static str,
        name: HeaderName,
        value: HeaderValue,
        secret: String,
    },
    /// Standard Webhooks' headers, with a signature for each key.
    Signature(Vec<Hmac<Sha256>>),
}

impl Credential {
    pub fn bearer(token: &str) -> Result<Self, String> {
        Self::with_prefix("bearer", AUTHORIZATION, "Bearer ", token)
    }

    pub fn basic(pair: &str) -> Result<Self, String> {
        if !pair.contains(':') {
            return Err("write `basic` as user:password".into());
        }
        Self::with_prefix("basic", AUTHORIZATION, "Basic ", &BASE64_STANDARD.encode(pair))
    }

    pub fn header(name: &str, value: &str) -> Result<Self, String> {
        let name = name.parse().map_err(|_| format!("`{name}` is not a header's name"))?;
        Self::with_prefix("header", name, "", value)
    }

    pub fn signature(secrets: &[String]) -> Result<Self, String> {
        let key = |secret: &String| {
            let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok()?;
            Hmac::new_from_slice(&key).ok().filter(|_| key.len() >= SHORTEST_KEY)
        };
        secrets.iter().map(key).collect::<Option<_>>().map(Self::Signature).ok_or(format!(
            "a `sign` secret is whsec_ and the base64 of {SHORTEST_KEY} bytes or more; make one with: echo whsec_$(openssl rand -base64 32)"
        ))
    }

    fn with_prefix(
        kind: &'static str,
        name: HeaderName,
        prefix: &str,
        secret: &str,
    ) -> Result<Self, String> {
        let mut value = HeaderValue::try_from(format!("{prefix}{secret}"))
            .map_err(|_| format!("the secret for `{name}` must be one line of text"))?;
        value.set_sensitive(true);
        Ok(Self::Header { kind, name, value, secret: secret.to_owned() })
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Header { kind, .. } => kind,
            Self::Signature(_) => "sign",
        }
    }

    /// `id` is the `webhook-id`, unless the module has set one.
    pub(super) fn apply(&self, headers: &mut HeaderMap, body: &[u8], id: &str, now: Moment) {
        let keys = match self {
            Self::Header { name, value, .. } => return drop(headers.insert(name, value.clone())),
            Self::Signature(keys) => keys,
        };
        let text = |text: &str| HeaderValue::try_from(text).expect("it is hex, digits or base64");
        let id = headers.entry("webhook-id").or_insert_with(|| text(id)).clone();
        let timestamp = (now.millis() / 1_000).to_string();
        let signatures = keys.iter().map(|key| {
            let mut mac = key.clone();
            for part in [id.as_bytes(), b".", timestamp.as_bytes(), b".", body] {
                mac.update(part);
            }
            format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
        });
        headers.insert("webhook-signature", text(&signatures.collect::<Vec<_>>().join(" ")));
        headers.insert("webhook-timestamp", text(&timestamp));
    }

    /// Blanks the secret out of part of an answer, since error pages quote requests.
    pub(super) fn hide_in(&self, bytes: &mut [u8]) {
        if let Self::Header { secret, .. } = self
            && secret.len() >= SHORTEST_HIDDEN
        {
            for at in memchr::memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[at..at + secret.len()].fill(b'*');
            }
        }
    }
}
