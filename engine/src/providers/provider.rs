//! A provider as data: the form of a preset, and of `[providers.NAME]` in the config.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use super::Tolerance;
use super::keys::{Encoding, Hash, KeyForm};
use super::template::{Field, Template};
use super::time::Unit;
use crate::list::list;

/// A provider of your own, in the form that the presets have.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// A preset whose `auth`, handshakes and `id` to use, such as `"standard_webhooks"`.
    pub(super) signed_like: Option<String>,
    #[serde(default, deserialize_with = "list")]
    pub(super) auth: Vec<Auth>,
    /// An event's id. By default it is a hash of its type and content.
    pub(super) id: Option<Template>,
    /// The dedup key, if it is not the id.
    pub(super) dedup: Option<Template>,
    /// A second dedup key.
    pub(super) alias: Option<Template>,
    /// An event's type.
    #[serde(rename = "type")]
    pub(super) kind: Option<Template>,
    /// An event's ordering key.
    pub(super) order_by: Option<Template>,
    /// When an event happened, in RFC 3339 or as Unix time in any unit.
    pub(super) occurred_at: Option<Template>,
    /// The form field that holds the event as JSON.
    pub(super) form_json: Option<String>,
    pub(super) batch: Option<Batch>,
    /// Requests to answer and not to store. The first that applies is used.
    #[serde(default, deserialize_with = "list")]
    pub(super) handshake: Vec<Reply>,
    /// Answers to stored events. The first that applies is used, or else an empty 200.
    #[serde(default, deserialize_with = "list")]
    pub(super) answer: Vec<Reply>,
    /// The status for a request with no signature at all: 400, or 401 if the provider demands it.
    #[schema(default = 400)]
    pub(super) unsigned_status: Option<u16>,
}

/// A way to prove the sender. One is enough.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Auth {
    /// `hmac-sha1`, `hmac-sha256`, `hmac-sha512`, `ed25519`, `ecdsa-p256` (DER signatures), `token` or `basic`.
    pub scheme: Scheme,
    /// Where the signature or token is. `basic` needs none.
    pub signature: Option<Template>,
    /// What divides the signature header into entries.
    pub separator: Option<char>,
    /// What comes before a signature. `"v1=*:"` skips a key's name and a colon.
    #[serde(default)]
    pub prefix: String,
    /// Of a signature: `hex`, `base64` or `base64url`.
    #[serde(default)]
    #[schema(default = "hex")]
    pub encoding: Encoding,
    /// The signed text.
    #[schema(default = "{body}")]
    pub signed: Option<Template>,
    /// Whether it is the SHA-256 of `signed` that is signed.
    #[serde(default)]
    pub prehash: bool,
    /// Characters whose escapes the sender decodes in `{url}` before it signs.
    #[serde(default)]
    pub url_unescape: String,
    /// `request`, `json` to refuse any other body, or `item` if each event of a batch has its own signature.
    #[serde(default)]
    #[schema(default = "request")]
    pub covers: Covers,
    /// Keeps this entry for the secrets with this prefix, and keeps those from entries without it.
    pub for_secrets: Option<String>,
    /// Prefixes to drop from a secret before decoding it.
    #[serde(default, deserialize_with = "list")]
    pub strip: Vec<String>,
    /// How a secret becomes a key: `text`, `hex`, `base64` or `html`. Each that works is tried.
    #[serde(default, deserialize_with = "list")]
    pub key: Vec<KeyForm>,
    /// Where the signed time is.
    pub timestamp: Option<Template>,
    /// `seconds`, `milliseconds`, `rfc3339` or `any`.
    #[serde(default)]
    #[schema(default = "seconds")]
    pub timestamp_unit: Unit,
    /// The default of a source's `tolerance`.
    #[schema(value_type = Option<String>)]
    pub tolerance: Option<Tolerance>,
    /// Whether the tolerance limits only the past.
    #[serde(default)]
    pub allow_future: bool,
    /// For how long retries keep the first timestamp, as Linear's do. Use it where the signature
    /// covers the id, or with `alias = "{body}"`.
    #[schema(value_type = Option<String>)]
    pub retried_for: Option<Tolerance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Covers {
    #[default]
    Request,
    /// The request, which must be JSON, so that a signature made for other text cannot pass.
    Json,
    /// One item of a batch. Every item needs its own.
    Item,
}

/// Where the events are, in a request that holds several.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    /// A JSON pointer to the array of events, which by default is the body. A body without one is a single event.
    #[serde(default)]
    pub array: String,
    /// A JSON pointer to the event within each element.
    #[serde(default)]
    pub item: String,
    /// Splits Meta's nested envelope instead.
    #[serde(default)]
    pub meta: bool,
}

/// A handshake, or the answer to an event.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    /// Templates, and the values that they must all have. `""` is missing, `"*"` is any value, and a final `#` is digits.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    pub when: BTreeMap<Template, String>,
    /// Whether a handshake is answered without a signature.
    #[serde(default)]
    pub unsigned: bool,
    /// Where a handshake must show the source's `verify_token`.
    pub verify_token: Option<Template>,
    pub mac: Option<ReplyMac>,
    /// The answer's status, from 200 to 299.
    #[schema(default = 200)]
    pub status: Option<u16>,
    /// The type of the answer's body.
    pub content_type: Option<String>,
    /// The answer's headers, by name.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// The answer's body.
    pub body: Option<Template>,
}

/// Gives the answer's templates the field `mac`.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyMac {
    /// The text to sign with the source's secret.
    pub of: Template,
    /// `hex`, `base64` or `base64url`.
    #[serde(default)]
    #[schema(default = "hex")]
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
}

impl Reply {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        let mac = self.mac.iter().map(|mac| &mac.of);
        let sent = self.headers.values().chain(&self.body);
        self.when.keys().chain(&self.verify_token).chain(mac).chain(sent)
    }
}

impl Provider {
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
