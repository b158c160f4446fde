//! A request in an export, byte for byte.

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::event;

/// Only its number if the line before has it too, so that a batch is not repeated for each event.
#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    pub number: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, Exact)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Exact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    derived: Option<Exact>,
}

/// Bytes, as text if they are UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "bytes must be a string, or an object with `base64`")]
enum Exact {
    Text(String),
    Binary { base64: String },
}

impl Request {
    pub fn of(number: u64, request: Option<event::Request>) -> Self {
        let Some(request) = request else { return Self { number, ..Self::default() } };
        Self {
            number,
            headers: request
                .headers
                .into_iter()
                .map(|(name, value)| (name, Exact::of(value)))
                .collect(),
            body: Some(Exact::of(request.body)),
            derived: Some(request.derived).filter(|it| !it.is_empty()).map(Exact::of),
        }
    }

    /// `None` if it is only a number.
    pub fn into_stored(self) -> anyhow::Result<Option<event::Request>> {
        let Some(body) = self.body else { return Ok(None) };
        let headers = self.headers.into_iter().map(|(name, value)| Ok((name, value.bytes()?)));
        Ok(Some(event::Request {
            headers: headers.collect::<anyhow::Result<_>>()?,
            body: body.bytes()?,
            derived: self.derived.map(Exact::bytes).transpose()?.unwrap_or_default(),
        }))
    }
}

impl Exact {
    fn of(bytes: Vec<u8>) -> Self {
        let binary = |bytes: &[u8]| Self::Binary { base64: BASE64_STANDARD.encode(bytes) };
        String::from_utf8(bytes).map_or_else(|error| binary(error.as_bytes()), Self::Text)
    }

    fn bytes(self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).context("its base64 is damaged")
            }
        }
    }
}
