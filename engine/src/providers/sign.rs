//! Signs a payload as its provider would, by writing to the places that verification reads.

use std::borrow::Cow;

use jiff::Timestamp;

use super::keys::{Encoding, Material, ReadyKey};
use super::odd::twilio;
use super::provider::{Auth, Covers, Scheme};
use super::scope::Scope;
use super::template::{Field, Piece, Template};
use super::time::Unit;
use super::{Endpoint, Signed, json, proof, urls};

#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub path: String,
    pub body: Vec<u8>,
    /// The event's type, for providers that send it in a header.
    pub kind: Option<String>,
    /// The event's id, for providers that send it in a header. Random if absent.
    pub id: Option<String>,
    pub content_type: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error(
        "this provider signs with a private key that only it holds; send a test event from its dashboard"
    )]
    NoPrivateKey,
    #[error("every secret of this source has expired; add a current one")]
    Expired,
    #[error("this provider sends the event's type in the header {0}; give it with `--type`")]
    NoKind(String),
    #[error("this provider signs the URL; set `public_url` on the source")]
    NoPublicUrl,
    #[error("the payload does not have the shape that this provider signs; start from a real one")]
    Shape,
}

impl Endpoint {
    pub fn sign(&self, draft: Draft, now: Timestamp) -> Result<Signed, SignError> {
        let content_type = draft.content_type.unwrap_or_else(|| "application/json".into());
        let mut signed = Signed {
            query: String::new(),
            headers: vec![("content-type".into(), content_type)],
            body: draft.body,
        };
        if let Some(name) = self.provider.id.as_ref().and_then(header_of) {
            signed.headers.push((name.into(), draft.id.unwrap_or_else(random_id)));
        }
        if let Some(template) = &self.provider.kind {
            signed.headers.extend(kind_header(template, draft.kind)?);
        }
        if !self.options.unauthenticated {
            let (auth, key) = self.signing_key(&signed, now)?;
            Signer { endpoint: self, auth, key, path: &draft.path }.sign(&mut signed, now)?;
        }
        Ok(signed)
    }

    fn signing_key(
        &self,
        signed: &Signed,
        now: Timestamp,
    ) -> Result<(&Auth, &ReadyKey), SignError> {
        let has_items = || signed.read(self, "", |scope| scope.items().next().is_some());
        let mut error = SignError::NoPrivateKey;
        for (auth, keys) in self.provider.auth.iter().zip(&self.keys) {
            for key in keys
                .iter()
                .filter(|key| matches!(key.material, Material::Mac(_) | Material::Token(_)))
            {
                if !key.is_live(now) {
                    error = SignError::Expired;
                } else if auth.covers == Covers::Item && !has_items() {
                    error = SignError::Shape;
                } else {
                    return Ok((auth, key));
                }
            }
        }
        Err(error)
    }
}

struct Signer<'a> {
    endpoint: &'a Endpoint,
    auth: &'a Auth,
    key: &'a ReadyKey,
    path: &'a str,
}

impl Signer<'_> {
    fn sign(&self, signed: &mut Signed, now: Timestamp) -> Result<(), SignError> {
        let (auth, endpoint) = (self.auth, self.endpoint);
        let place = auth.signature.as_ref().ok_or(SignError::Shape)?;
        if auth.covers == Covers::Item {
            signed.body =
                self.read(signed, |scope| self.sign_items(scope, place)).ok_or(SignError::Shape)?;
            return Ok(());
        }
        if auth.signs(&Field::Url) && endpoint.options.public_url.is_none() {
            return Err(SignError::NoPublicUrl);
        }
        if auth.scheme == Scheme::Twilio && !signed.is_form() {
            signed.query = format!("{}={}", twilio::BODY_HASH, twilio::body_hash(&signed.body));
        }
        // A timestamp that shares the signature's header is written first, and the two are joined.
        let mut lead = String::new();
        if let Some(template) = &auth.timestamp {
            let time = auth.timestamp_unit.format(now);
            if let Some(Field::Part(name)) = template.fields().next() {
                lead = format!("{name}={time}{}", auth.separator.unwrap_or(','));
                signed.write(place.fields(), &lead, false)?;
            } else {
                signed.write(
                    template.fields(),
                    &time,
                    auth.timestamp_unit == Unit::Milliseconds,
                )?;
            }
        }
        self.add_nonces(signed)?;
        let signature = self.read(signed, |scope| self.signature(scope)).ok_or(SignError::Shape)?;
        signed.write(place.fields(), &(lead + &signature), false)
    }

    /// Makes up the signed values that the payload lacks, such as a one-time token.
    fn add_nonces(&self, signed: &mut Signed) -> Result<(), SignError> {
        for piece in self.auth.signed.iter().flat_map(|template| &template.patterns[0]) {
            if let Piece::Value { fields, optional: false } = piece
                && matches!(fields[0], Field::Pointer(_) | Field::Header(_))
                && self.read(signed, |scope| fields.iter().all(|field| scope.text(field).is_none()))
            {
                signed.write(fields.iter(), &random_id(), false)?;
            }
        }
        Ok(())
    }

    fn sign_items(&self, scope: Scope<'_, '_>, place: &Template) -> Option<Vec<u8>> {
        let Field::Pointer(pointer) = place.fields().next()? else {
            return None;
        };
        let text = scope.content.json(self.endpoint)?.text.as_bytes();
        let (mut body, mut copied) = (Vec::new(), 0);
        for (raw, item) in scope.items() {
            let signature = self.signature(Scope { item: Some(&item), ..scope })?;
            let span = json::span_of(text, raw.as_bytes());
            body.extend(&text[copied..span.start]);
            body.extend(json::with_value(raw, pointer, &json::quote(&signature))?.bytes());
            copied = span.end;
        }
        body.extend(&text[copied..]);
        Some(body)
    }

    fn signature(&self, scope: Scope<'_, '_>) -> Option<String> {
        let auth = self.auth;
        let text = match &self.key.material {
            Material::Token(token) if auth.scheme == Scheme::Basic => {
                Encoding::Base64.encode(token)
            }
            Material::Token(token) => String::from_utf8(token.clone()).ok()?,
            _ => {
                let url = self.endpoint.options.public_url.as_deref().map(|public_url| {
                    let url = &urls::candidates(Some(public_url), scope.request)[0];
                    urls::unescape(url, &auth.url_unescape)
                });
                let message = if auth.scheme == Scheme::Twilio {
                    vec![Cow::from(
                        (url.clone()? + &twilio::signed_fields(scope).ok()?).into_bytes(),
                    )]
                } else {
                    proof::message(Scope { url: url.as_deref(), ..scope })?
                };
                auth.encoding.encode(&self.key.mac()?.of(&message))
            }
        };
        Some(auth.prefix.replace("*:", "hookmoor:") + &text)
    }

    fn read<T>(&self, signed: &Signed, read: impl FnOnce(Scope<'_, '_>) -> T) -> T {
        signed
            .read(self.endpoint, self.path, |scope| read(Scope { auth: Some(self.auth), ..scope }))
    }
}

/// The header that a pattern starts with.
fn leading_header(pattern: &[Piece]) -> Option<&str> {
    match pattern.first()?.fields().first()? {
        Field::Header(name) => Some(name),
        _ => None,
    }
}

/// The header of the plainest pattern that has one.
fn header_of(template: &Template) -> Option<&str> {
    template.patterns.iter().rev().find_map(|pattern| leading_header(pattern))
}

fn kind_header(
    template: &Template,
    kind: Option<String>,
) -> Result<Option<(String, String)>, SignError> {
    let Some(name) = header_of(template) else {
        return Ok(None);
    };
    let mut patterns = template.patterns.iter();
    let Some(mut kind) = kind else {
        let needed = patterns.all(|pattern| leading_header(pattern).is_some());
        return if needed { Err(SignError::NoKind(name.into())) } else { Ok(None) };
    };
    // Of `pull_request.closed`, only the part before the dot travels in the header.
    if let Some(pattern) = patterns.find(|pattern| leading_header(pattern) == Some(name))
        && let Some(Piece::Text(joint)) = pattern.get(1)
        && let Some(end) = kind.find(joint)
    {
        kind.truncate(end);
    }
    Ok(Some((name.into(), kind)))
}

fn random_id() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
