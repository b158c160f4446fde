//! The event being handled, and the handler's settings.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Failure;
use crate::host::context;

/// One event, with its JSON read as `P`. An event whose JSON does not fit `P` is rejected.
#[derive(Debug)]
pub struct Event<P = Raw> {
    /// The source's name in `hookmoor.toml`.
    pub source: String,
    /// The provider's id, or a hash of the content where it gives none.
    pub id: String,
    /// The type, such as `payment_intent.succeeded` or `pull_request.closed`.
    pub kind: String,
    /// The event's JSON.
    pub payload: P,
}

impl<P> Event<P> {
    /// The whole request body as it arrived.
    pub fn raw_body(&self) -> Vec<u8> {
        context::raw_body()
    }

    /// The first header of that name. Credentials are never stored, so they give `None`.
    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        let mut headers = context::headers().into_iter();
        let (_, value) = headers.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// One of `provider`, `handler`, `attempt`, `received-at`, `occurred-at`, `replay` and
    /// `idempotency-key`.
    pub fn attribute(&self, name: &str) -> Option<String> {
        context::attribute(name)
    }
}

/// A payload left unread, for handlers whose event types differ in shape.
#[derive(Debug)]
pub struct Raw(pub(crate) Option<String>);

impl Raw {
    /// The JSON text, or `None` if the body is not JSON.
    pub fn json(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Reads the JSON as `T`. A mismatch rejects the event, since no retry would change it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        let json = self.json().ok_or_else(|| {
            Failure::reject("the body is not JSON; read it with `Event::raw_body`")
        })?;
        serde_json::from_str(json).map_err(|error| {
            Failure::reject(format!("the payload does not fit the handler's type: {error}"))
        })
    }
}

/// What an [`Event`] can hold: [`Raw`], or anything that serde can deserialize.
pub trait Payload: Sized {
    /// Reads the payload.
    fn from_raw(raw: Raw) -> Result<Self, Failure>;
}

impl Payload for Raw {
    fn from_raw(raw: Raw) -> Result<Self, Failure> {
        Ok(raw)
    }
}

impl<T: DeserializeOwned> Payload for T {
    fn from_raw(raw: Raw) -> Result<Self, Failure> {
        raw.parse()
    }
}

/// The handler's `settings` table from `hookmoor.toml`.
pub fn settings<T: DeserializeOwned>() -> Result<T, Failure> {
    // Through a `Value`, so that errors cite no position in JSON that the user never wrote.
    serde_json::from_str(&context::settings())
        .and_then(serde_json::from_value)
        .map_err(|error| Failure::retry(format!("bad `settings`: {error}")))
}
