//! Decides whether a request was made with one of a source's secrets.
//!
//! Every signature is tried against every key, in constant time, and each MAC is computed
//! once for a key and a URL however many signatures there are.

use std::borrow::Cow;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::events::MAX_BATCH;
use super::keys::{Encoding, Material, ReadyKey, same_secret};
use super::odd::{paypal, sns, twilio};
use super::provider::{Auth, Covers, Scheme};
use super::scope::{self, Scope};
use super::template::Field;
use super::verdict::{Failure, Reason};
use super::{gzip, urls};

/// Checking against a public key hashes the whole body again for each signature.
const MAX_PUBLIC_SIGNATURES: usize = 4;
/// Longer than any encoded signature or token.
const MAX_SIGNATURE_TEXT: usize = 8192;
/// A wrong URL is diagnosed only where the extra MACs are cheap.
const MAX_DIAGNOSED_BODY: usize = 64 * 1024;

pub(super) enum Proof<'k> {
    /// Authentic. A fetched certificate is no key of the source's.
    By(Option<&'k ReadyKey>),
    NeedsCertificate(String),
}

/// One way to authenticate, applied to one request.
#[derive(Clone, Copy)]
pub(super) struct Check<'a, 'body, 'k> {
    pub scope: Scope<'a, 'body>,
    pub auth: &'k Auth,
    pub keys: &'k [ReadyKey],
    pub now: Timestamp,
    /// Whether the content is still compressed, and is to be expanded as it is hashed.
    pub streamed: bool,
}

impl<'k> Check<'_, '_, 'k> {
    pub fn run(self) -> Result<Proof<'k>, Failure> {
        let key = match (self.auth.scheme, self.auth.covers) {
            (Scheme::Sns, _) => return sns::prove(self),
            (Scheme::Paypal, _) => return paypal::prove(self),
            (_, Covers::Item) => self.each_item()?,
            _ => self.whole()?,
        };
        let Scope { endpoint, content, .. } = self.scope;
        if self.auth.covers == Covers::Json && !self.streamed && content.json(endpoint).is_none() {
            return Err(Reason::MalformedBody.because("signature good, but the body is not JSON"));
        }
        if self.auth.signs(&Field::First)
            && !endpoint.options.trust_batches
            && self.scope.items().nth(1).is_some()
        {
            return Err(Reason::UnsignedBatch.because(
                "signature good, but it covers only the first event of this batch; \
                 turn batching off at the sender, or set `trust_batches = true`",
            ));
        }
        Ok(Proof::By(Some(key)))
    }

    fn each_item(self) -> Result<&'k ReadyKey, Failure> {
        let mut proven = None;
        for (index, (_, item)) in self.scope.items().enumerate() {
            if index == MAX_BATCH {
                return Err(
                    Reason::TooLarge.because(format!("the batch has over {MAX_BATCH} items"))
                );
            }
            let item = Some(&item);
            let scope = Scope { item, ..self.scope };
            proven =
                Some(Check { scope, ..self }.whole().map_err(|failure| match failure.reason {
                    Reason::NoSignature if proven.is_some() => {
                        Reason::MalformedSignature.because("an item of the batch has no signature")
                    }
                    _ => failure,
                })?);
        }
        proven.ok_or_else(|| self.unsigned())
    }

    fn whole(self) -> Result<&'k ReadyKey, Failure> {
        let signatures = self.signatures()?;
        if self.auth.scheme.is_token() {
            let found = self.find_key(|key| {
                matches!(&key.material, Material::Token(token)
                    if signatures.iter().any(|given| same_secret(token, given)))
            })?;
            return found.ok_or_else(|| {
                Reason::WrongToken.because("the credentials match no secret; check `secrets` against the sender's settings")
            });
        }
        if self.auth.signs(&Field::Url) {
            return self.with_urls(&signatures);
        }
        self.matching(&self.message()?, &signatures)?.ok_or_else(wrong_signature)
    }

    /// The decoded signatures of the request. There is at least one.
    pub fn signatures(self) -> Result<Vec<Vec<u8>>, Failure> {
        let auth = self.auth;
        let Some(header) = self.scope.render(auth.signature.as_ref()) else {
            return Err(self.unsigned());
        };
        let named = auth.prefix.strip_suffix("*:");
        let prefix = named.unwrap_or(&auth.prefix);
        let hashes = auth.scheme.hashes();
        let decode = |entry: &str| {
            let (start, mut text) = entry.split_at_checked(prefix.len())?;
            if !start.eq_ignore_ascii_case(prefix) || text.len() > MAX_SIGNATURE_TEXT {
                return None;
            }
            if named.is_some() {
                text = text.rsplit(':').next()?;
            }
            let bytes = match auth.scheme {
                Scheme::Token => text.into(),
                Scheme::Basic => Encoding::Base64.decode(text.trim())?,
                _ => auth.encoding.decode(text)?,
            };
            let fits = hashes.is_empty() || hashes.iter().any(|hash| hash.length() == bytes.len());
            (fits && !bytes.is_empty()).then_some(bytes)
        };
        let signatures: Vec<_> = match auth.separator {
            Some(_) => scope::entries(auth, &header).filter_map(decode).take(256).collect(),
            None => decode(&header).into_iter().collect(),
        };
        if signatures.is_empty() {
            let form = if auth.scheme.is_token() { "credentials" } else { auth.encoding.name() };
            return Err(Reason::MalformedSignature.because(format!(
                "{} holds nothing of the form `{}<{form}>` and of the right length; \
                 check the source's `provider`",
                self.place(),
                auth.prefix,
            )));
        }
        Ok(signatures)
    }

    fn place(self) -> String {
        self.auth.signature.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    fn unsigned(self) -> Failure {
        Reason::NoSignature.because(format!(
            "nothing in {}; set a secret at the sender, and check that no proxy drops the signature",
            self.place()
        ))
    }

    fn with_urls(self, signatures: &[Vec<u8>]) -> Result<&'k ReadyKey, Failure> {
        let Scope { endpoint, request, content, .. } = self.scope;
        let mut candidates = urls::candidates(endpoint.options.public_url.as_deref(), request);
        let fields = match self.auth.scheme {
            Scheme::Twilio => Some(twilio::signed_fields(self.scope)?),
            _ => None,
        };
        let attempt = |url: &str| {
            if let Some(fields) = &fields {
                return self
                    .matching(&[url.as_bytes().into(), fields.as_bytes().into()], signatures);
            }
            let url = urls::unescape(url, &self.auth.url_unescape);
            let scope = Scope { url: Some(&url), ..self.scope };
            self.matching(&Check { scope, ..self }.message()?, signatures)
        };
        if fields.is_some() {
            candidates = candidates
                .into_iter()
                .flat_map(|url| [url.clone(), urls::with_other_port(&url)])
                .collect();
        }
        for url in &candidates {
            if let Some(key) = attempt(url)? {
                return Ok(key);
            }
        }
        let ours = urls::without_query(&candidates[0]);
        if content.bytes.len() <= MAX_DIAGNOSED_BODY && !self.streamed {
            for url in urls::near_misses(&candidates[0], request) {
                if attempt(&url)?.is_some() {
                    let theirs = urls::without_query(&url);
                    return Err(Reason::WrongUrl.because(format!(
                        "signed for another URL: {theirs}, not {ours}; set `public_url` to it"
                    )));
                }
            }
        }
        Err(Reason::WrongSignature.because(format!(
            "the signature matches no secret for the URL {ours}; \
             check `secrets`, and that `public_url` is exactly what the sender calls"
        )))
    }

    /// The first key that `matches`, preferring one that has not expired.
    pub fn find_key(
        self,
        matches: impl Fn(&ReadyKey) -> bool,
    ) -> Result<Option<&'k ReadyKey>, Failure> {
        let find =
            |live| self.keys.iter().find(|key| key.is_live(self.now) == live && matches(key));
        if let Some(key) = find(true) {
            return Ok(Some(key));
        }
        find(false).map_or(Ok(None), |key| {
            Err(Reason::ExpiredSecret.because(format!(
                "made with secret {}, which expired at {}; \
                 give the sender the new secret, or move the expiry",
                key.index + 1,
                key.expires.unwrap_or(self.now),
            )))
        })
    }

    fn matching(
        self,
        message: &[Cow<'_, [u8]>],
        signatures: &[Vec<u8>],
    ) -> Result<Option<&'k ReadyKey>, Failure> {
        let Scope { endpoint, request, content, .. } = self.scope;
        let only = match self.auth.scheme {
            Scheme::Twilio => Some(twilio::hash(request)?),
            _ => None,
        };
        self.find_key(|key| match &key.material {
            Material::Mac(mac) if only.is_none_or(|hash| hash == mac.hash()) => {
                let mut mac = (**mac).clone();
                for part in message {
                    if !self.streamed || !std::ptr::eq(&raw const **part, content.bytes) {
                        mac.update(part);
                    } else if gzip::stream(part, endpoint.max_body(), |bytes| mac.update(bytes))
                        .is_err()
                    {
                        return false;
                    }
                }
                let expected = mac.finish();
                signatures.iter().any(|given| given.ct_eq(&expected).into())
            }
            Material::Public(key) => {
                let message = message.concat();
                let mut signatures = signatures.iter().take(MAX_PUBLIC_SIGNATURES);
                signatures.any(|given| key.verify(&message, given).is_ok())
            }
            _ => false,
        })
    }
}

impl<'a> Check<'a, '_, '_> {
    fn message(self) -> Result<Vec<Cow<'a, [u8]>>, Failure> {
        message(self.scope).ok_or_else(|| {
            let signed = self.auth.signed.as_ref().map(ToString::to_string);
            Reason::MalformedSignature.because(format!(
                "a value of the signed text {} is missing; check that no proxy drops headers",
                signed.unwrap_or_default()
            ))
        })
    }
}

/// The bytes that go into the signature.
pub(super) fn message<'a>(scope: Scope<'a, '_>) -> Option<Vec<Cow<'a, [u8]>>> {
    let parts = scope.signed()?;
    if !scope.auth?.prehash {
        return Some(parts);
    }
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    Some(vec![digest.to_vec().into()])
}

pub(super) fn wrong_signature() -> Failure {
    Reason::WrongSignature.because(
        "the signature matches no secret; check `secrets` against the sender's settings, \
         and that no proxy changes the body",
    )
}
