//! A provider as data: the form of a preset, and of `[providers.NAME]` in the config.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::keys::{Encoding, Hash, KeyForm};
use super::template::{Field, Piece, Template};
use super::time::Unit;
use super::{SetupError, Tolerance, preset};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Provider {
    /// A preset whose ways to authenticate and handshakes this provider shares, and its `id`.
    pub(super) signed_like: Option<String>,
    /// Ways to authenticate. One is enough.
    pub(super) auth: Vec<Auth>,
    pub(super) id: Option<Template>,
    pub(super) dedup: Option<Template>,
    pub(super) alias: Option<Template>,
    #[serde(rename = "type")]
    pub(super) kind: Option<Template>,
    pub(super) order_by: Option<Template>,
    pub(super) occurred_at: Option<Template>,
    /// The form field that holds the event as JSON.
    pub(super) form_json: Option<String>,
    pub(super) batch: Option<Batch>,
    pub(super) handshake: Vec<Reply>,
    /// Answers to stored events. The first that applies is used, else an empty 200.
    pub(super) answer: Vec<Reply>,
    /// The status for a request with no signature at all, if not 400.
    pub(super) unsigned_status: Option<u16>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Auth {
    pub scheme: Scheme,
    /// Where the signature or token is.
    pub signature: Option<Template>,
    /// What divides the signature header into entries.
    pub separator: Option<char>,
    /// What comes before a signature. A final `*:` stands for a key's name and a colon.
    #[serde(default)]
    pub prefix: String,
    #[serde(default)]
    pub encoding: Encoding,
    /// The signed text, if not the body alone.
    pub signed: Option<Template>,
    /// Whether it is the SHA-256 of the signed text that is signed.
    #[serde(default)]
    pub prehash: bool,
    /// Characters whose escapes the sender decodes in the URL before it signs.
    #[serde(default)]
    pub url_unescape: String,
    #[serde(default)]
    pub covers: Covers,
    /// Keeps this entry for the secrets that start so, and those secrets for such entries.
    pub for_secrets: Option<String>,
    /// Prefixes to drop from a secret before decoding it.
    #[serde(default)]
    pub strip: Vec<String>,
    /// The ways in which a secret becomes a key. Each that works is tried.
    #[serde(default)]
    pub key: Vec<KeyForm>,
    pub timestamp: Option<Template>,
    #[serde(default)]
    pub timestamp_unit: Unit,
    pub tolerance: Option<Tolerance>,
    #[serde(default)]
    pub allow_future: bool,
    /// For how long the provider resends a request with its first timestamp.
    pub retried_for: Option<Tolerance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scheme {
    HmacSha1,
    HmacSha256,
    HmacSha512,
    Ed25519,
    EcdsaP256,
    Token,
    Basic,
    Twilio,
    Sns,
    Paypal,
}

impl Scheme {
    pub fn hashes(self) -> &'static [Hash] {
        match self {
            Self::HmacSha1 => &[Hash::Sha1],
            Self::HmacSha256 => &[Hash::Sha256],
            Self::HmacSha512 => &[Hash::Sha512],
            Self::Twilio => &[Hash::Sha1, Hash::Sha256],
            _ => &[],
        }
    }

    pub fn is_token(self) -> bool {
        matches!(self, Self::Token | Self::Basic)
    }

    pub fn uses_certificate(self) -> bool {
        matches!(self, Self::Sns | Self::Paypal)
    }
}

/// What one signature stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Covers {
    #[default]
    Request,
    /// The request, which must be JSON, so that a signature made for other text cannot pass.
    Json,
    /// One item of a batch. Every item needs its own.
    Item,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    /// A pointer to the array of events. A body without one is a single event.
    #[serde(default)]
    pub array: String,
    /// A pointer to the event within each element.
    #[serde(default)]
    pub item: String,
    /// Splits Meta's nested envelope instead.
    #[serde(default)]
    pub meta: bool,
}

/// A handshake, or the answer to an event.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Reply {
    /// Values that must all match. `""` is absent, `"*"` is present, a final `#` is digits.
    pub when: BTreeMap<Template, String>,
    /// Whether the handshake is answered without a signature.
    pub unsigned: bool,
    /// Where the request must show the source's `verify_token`.
    pub verify_token: Option<Template>,
    pub mac: Option<ReplyMac>,
    pub status: Option<u16>,
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, Template>,
    pub body: Option<Template>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyMac {
    pub of: Template,
    #[serde(default)]
    pub encoding: Encoding,
    /// Uses the HMAC of this text as the key.
    pub derive: Option<String>,
}

impl Auth {
    pub fn signs(&self, field: &Field) -> bool {
        match (&self.signed, self.scheme) {
            (_, Scheme::Twilio) => *field == Field::Url,
            (Some(signed), _) => signed.uses(field),
            (None, scheme) => {
                *field == Field::Body && !scheme.is_token() && !scheme.uses_certificate()
            }
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let uses_request = |template: &Template| {
            let mut patterns = template.patterns.iter();
            patterns.all(|pieces| pieces.iter().any(|piece| matches!(piece, Piece::Value { .. })))
        };
        let circular = |template: &Template| template.uses(&Field::Signed);
        let timestamp = self.timestamp.as_ref();
        if !self.signature.as_ref().is_some_and(uses_request) {
            Some("`auth` needs a `signature` that says where it is, like \"{header:x-signature}\"")
        } else if !self.signed.as_ref().is_none_or(uses_request) {
            Some("`signed` takes nothing from the request; write it like \"{timestamp}.{body}\"")
        } else if timestamp.is_none()
            && (self.tolerance.or(self.retried_for).is_some() || self.signs(&Field::Timestamp))
        {
            Some("`auth` needs a `timestamp` that says where it is, like \"{header:x-timestamp}\"")
        } else if self
            .signature
            .iter()
            .flat_map(Template::fields)
            .any(|field| !matches!(field, Field::Header(_) | Field::Query(_) | Field::Pointer(_)))
        {
            Some("`signature` can only come from a header, the query or the body")
        } else if self.signed.iter().chain(timestamp).any(circular)
            || timestamp.is_some_and(|template| template.uses(&Field::Timestamp))
        {
            Some("`signed` and `timestamp` cannot be made from themselves")
        } else {
            None
        }
    }
}

impl Reply {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        let mac = self.mac.iter().map(|mac| &mac.of);
        let sent = self.headers.values().chain(&self.body);
        self.when.keys().chain(&self.verify_token).chain(mac).chain(sent)
    }
}

impl Provider {
    /// Follows `signed_like`, fills in defaults, and checks what a parser cannot.
    pub(super) fn resolved(&self) -> Result<Self, SetupError> {
        let mut provider = self.clone();
        if let Some(name) = provider.signed_like.take() {
            let unknown = || format!("`signed_like` names `{name}`, which is not a preset");
            let base = preset(&name).ok_or_else(|| SetupError::BadProvider(unknown()))?;
            let base = base.resolved()?;
            provider.auth.extend(base.auth);
            provider.handshake.extend(base.handshake);
            provider.id = provider.id.or(base.id);
        }
        for auth in &mut provider.auth {
            if auth.scheme == Scheme::Basic && auth.signature.is_none() {
                auth.signature = Template::parse(&["{header:authorization}"]).ok();
                auth.prefix = "Basic ".into();
            }
        }
        match provider.fault() {
            Some(fault) => Err(SetupError::BadProvider(fault.into())),
            None => Ok(provider),
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let is_oracle = |reply: &Reply| {
            reply.unsigned && reply.mac.as_ref().is_some_and(|mac| mac.derive.is_none())
        };
        let is_success = |reply: &Reply| reply.status.is_none_or(|code| (200..300).contains(&code));
        let is_pointer = |text: &String| text.is_empty() || text.starts_with('/');
        let mut batch_pointers = self.batch.iter().flat_map(|batch| [&batch.array, &batch.item]);
        if self.handshake.iter().any(|reply| reply.when.is_empty()) {
            Some("a `handshake` without `when` would swallow every event; say when it applies")
        } else if self.handshake.iter().any(is_oracle) {
            Some("an unsigned `handshake` with a `mac` would sign any text; give it `derive`")
        } else if !self.handshake.iter().chain(&self.answer).all(is_success) {
            Some("a `status` must be from 200 to 299")
        } else if !matches!(self.unsigned_status, None | Some(400 | 401)) {
            Some("`unsigned_status` must be 400 or 401")
        } else if !batch_pointers.all(is_pointer) {
            Some("`batch` takes JSON pointers, like { array = \"/events\" }")
        } else if self.batch.is_none() && self.auth.iter().any(|auth| auth.covers == Covers::Item) {
            Some("`covers = \"item\"` needs a `batch`")
        } else {
            self.auth.iter().find_map(Auth::fault)
        }
    }

    /// Every field that any template reads.
    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        let auth = self.auth.iter();
        let auth = auth.flat_map(|auth| [&auth.signature, &auth.signed, &auth.timestamp]);
        let replies = self.handshake.iter().chain(&self.answer);
        [&self.id, &self.dedup, &self.alias, &self.kind, &self.order_by, &self.occurred_at]
            .into_iter()
            .chain(auth)
            .flatten()
            .chain(replies.flat_map(Reply::templates))
            .flat_map(Template::fields)
    }
}
