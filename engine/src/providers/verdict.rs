//! What goes into verification, and what comes out.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Certificate, form};

/// A request as it arrived. It holds credentials, so it has no `Debug`.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    /// Still encoded, without the `?`.
    pub query: &'a str,
    /// Names are in lower case. Of a repeated header, the first counts.
    pub headers: &'a [(&'a str, &'a [u8])],
    /// Still compressed, if it was sent so.
    pub body: &'a [u8],
    /// What the URL of an earlier [`Verdict::NeedsCertificate`] held.
    pub certificate: Option<&'a Certificate>,
    /// When its source was first served. A replay of anything signed since is known for a duplicate.
    pub served_since: Option<Timestamp>,
}

impl<'a> Request<'a> {
    pub(super) fn header(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.headers.iter().find(|(key, _)| *key == name)?;
        str::from_utf8(value).ok()
    }
}

#[derive(Debug)]
pub enum Verdict {
    Authentic(Authentic),
    /// Answer, and store nothing. `then_get` is on one of the provider's own hosts.
    Handshake {
        answer: Answer,
        then_get: Option<String>,
    },
    /// Fetch this URL, which is on one of the provider's own hosts, and verify again.
    NeedsCertificate(String),
    Refused(Refusal),
}

#[derive(Debug)]
pub struct Authentic {
    /// Never empty.
    pub events: Vec<Found>,
    /// JSON that is not a slice of the body, such as an expanded one. Usually empty.
    pub derived: String,
    pub answer: Answer,
    /// The index of the secret that matched.
    pub key: Option<usize>,
}

/// One event of an authentic request. Its texts are short and hold no control characters.
#[derive(Clone, Debug)]
pub struct Found {
    /// The provider's id, or a hash of type and content.
    pub id: String,
    /// The dedup key, where that must differ from `id`.
    pub dedup: Option<String>,
    /// A second dedup key: the event is a duplicate if either has been seen, and both should be
    /// remembered even then. It is set where one key stops retries and only another stops a
    /// captured signature from carrying new content.
    pub alias: Option<String>,
    pub kind: String,
    pub ordering_key: Option<String>,
    pub occurred_at: Option<Timestamp>,
    pub json: JsonAt,
}

/// Where an event's JSON is: valid UTF-8 and valid JSON, with no BOM.
///
/// This is stored on disk, so the variants keep their order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonAt {
    Nowhere,
    Body(Range<usize>),
    Derived(Range<usize>),
    /// The body is a URL-encoded form. Converting it when it is read keeps that cost out of the
    /// sender's wait, and a second copy off the disk.
    Form,
}

impl JsonAt {
    /// The stored bytes that the JSON is, or is made from.
    pub fn source<'a>(&self, body: &'a [u8], derived: &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::Nowhere => None,
            Self::Body(range) => body.get(range.clone()),
            Self::Derived(range) => derived.get(range.clone()),
            Self::Form => Some(body),
        }
    }

    pub fn read<'a>(&self, body: &'a [u8], derived: &'a [u8]) -> Option<Cow<'a, str>> {
        let source = self.source(body, derived)?;
        match self {
            Self::Form => form::to_json(form::url_encoded(source).collect()).map(Cow::Owned),
            _ => str::from_utf8(source).ok().map(Cow::Borrowed),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Default for Answer {
    fn default() -> Self {
        Self { status: 200, headers: Vec::new(), body: Bytes::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    /// A metric label, from a small fixed set.
    pub reason: &'static str,
    /// The cause and the remedy. It is for the operator, never for the sender.
    pub detail: String,
}

/// Why a request is refused. The later the variant, the further the request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    NoSignature,
    MalformedSignature,
    MalformedBody,
    WrongSignature,
    WrongToken,
    WrongUrl,
    WrongTopic,
    UntrustedUrl,
    TooLarge,
    ExpiredSecret,
    UnsignedBatch,
    StaleTimestamp,
}

impl Reason {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { reason: self, detail: detail.into() }
    }
}

/// A refusal before the provider has had its say on the status.
#[derive(Debug)]
pub(super) struct Failure {
    pub reason: Reason,
    detail: String,
}

impl Failure {
    /// Of two failed ways to authenticate, the one that tells the operator more.
    pub fn or_further(self, other: Self) -> Self {
        if other.reason > self.reason { other } else { self }
    }

    pub fn refusal(self, unsigned_status: u16) -> Refusal {
        let (status, reason) = match self.reason {
            Reason::NoSignature => (unsigned_status, "no_signature"),
            Reason::MalformedSignature => (401, "malformed_signature"),
            Reason::MalformedBody => (401, "malformed_body"),
            Reason::WrongSignature => (401, "wrong_signature"),
            Reason::WrongToken => (401, "wrong_token"),
            Reason::WrongUrl => (401, "wrong_url"),
            Reason::WrongTopic => (401, "wrong_topic"),
            Reason::UntrustedUrl => (401, "untrusted_url"),
            Reason::TooLarge => (413, "too_large"),
            Reason::ExpiredSecret => (401, "expired_secret"),
            Reason::UnsignedBatch => (401, "unsigned_batch"),
            Reason::StaleTimestamp => (401, "stale_timestamp"),
        };
        Refusal { status, reason, detail: self.detail }
    }
}
