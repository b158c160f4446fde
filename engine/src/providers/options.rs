//! What a source adds to its provider, and what can be wrong with the two together.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;

use super::Template;

/// A secret, as it was pasted.
#[derive(Clone)]
pub struct Key {
    pub text: String,
    pub expires: Option<Timestamp>,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("expires", &self.expires).finish_non_exhaustive()
    }
}

/// A source's settings. `verify_token` is a secret, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct Options {
    pub public_url: Option<String>,
    /// `None` keeps the provider's own.
    pub tolerance: Option<Tolerance>,
    pub verify_token: Option<String>,
    pub webhook_id: Option<String>,
    pub topic_arns: Vec<String>,
    pub endpoint_id: Option<String>,
    pub id: Option<Template>,
    pub kind: Option<Template>,
    pub order_by: Option<Template>,
    /// Caps what a compressed body may expand to. 0 means 25 MiB.
    pub max_body: usize,
    pub gzip_signed: GzipSigned,
    /// Accepts batches of which only the first event is signed.
    pub trust_batches: bool,
    /// Accepts every request. The source must then have no secrets.
    pub unauthenticated: bool,
}

/// Which bytes of a compressed body the sender signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GzipSigned {
    #[default]
    Either,
    Compressed,
    Decompressed,
}

/// How far a signed timestamp may be from our clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Tolerance {
    Off,
    Within(Duration),
}

impl Tolerance {
    /// The earliest time that it admits.
    pub(super) fn back_from(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Off => Timestamp::MIN,
            Self::Within(span) => now.checked_sub(span).unwrap_or(Timestamp::MIN),
        }
    }
}

impl TryFrom<String> for Tolerance {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "off" {
            return Ok(Self::Off);
        }
        humantime::parse_duration(&text)
            .map(Self::Within)
            .map_err(|_| format!("`{text}` is not a tolerance; write one like \"5m\", or \"off\""))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "there is no secret; add one to `secrets`, or set `unauthenticated = true` to accept requests from anyone"
    )]
    NoSecret,
    #[error(
        "the provider has no `auth`; add one, or set `unauthenticated = true` on the source to accept requests from anyone"
    )]
    NoAuth,
    #[error("`unauthenticated = true` would leave `secrets` unchecked; remove one of the two")]
    UnusedSecrets,
    #[error("secret {number} is not {expected}; copy it again from the provider")]
    BadSecret { number: usize, expected: String },
    #[error("`{setting}` is missing; set it to {meaning}")]
    MissingSetting { setting: &'static str, meaning: &'static str },
    #[error("`{setting}` is not valid; write it like {example}")]
    BadSetting { setting: &'static str, example: &'static str },
    #[error("the provider's definition is wrong: {0}")]
    BadProvider(String),
    #[error("this is not a PEM certificate with an RSA key of 2048 bits or more")]
    BadCertificate,
}
