//! Finds the events of an authentic request, and names each.
//!
//! This cannot fail: what does not split is one event, and what has no id is named by its content.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::document::Document;
use super::odd::{meta, sns};
use super::provider::Scheme;
use super::scope::{Content, Scope};
use super::template::{Field, Template};
use super::{Endpoint, Found, JsonAt, Request, json, time};

/// A longer batch is kept as one event.
pub(super) const MAX_BATCH: usize = 100_000;
/// The longest id, type or key, in bytes.
const MAX_NAME: usize = 255;
pub const UNKNOWN_KIND: &str = "unknown";
/// The most ids that are noted of a refused batch.
const MAX_CLAIMS: usize = 16;

impl Endpoint {
    /// The ids that a refused request gives, so that an operator who looks for one finds the refusal.
    pub fn claimed_ids(&self, request: &Request<'_>) -> Vec<String> {
        let content = Content::new(request.body);
        let whole = Scope::new(self, request, &content);
        let id = |scope: Scope<'_, '_>| scope.render(self.provider.id.as_ref()).map(short);
        let items = whole.items().take(MAX_CLAIMS);
        let ids: Vec<_> =
            items.filter_map(|(_, item)| id(Scope { item: Some(&item), ..whole })).collect();
        if ids.is_empty() { id(whole).into_iter().collect() } else { ids }
    }
}

/// The events, and the JSON that had to be made for them. Without such JSON, their places are
/// in the document's text, and are [`JsonAt::Body`] only if that is a slice of the request.
pub(super) fn find(scope: Scope<'_, '_>) -> (Vec<Found>, Option<String>) {
    let Some(document) = scope.document() else {
        return (vec![name(scope, scope.content.bytes, JsonAt::Nowhere)], None);
    };
    let item = |text: &str, item: Option<&Document<'_>>, place| {
        name(Scope { item, ..scope }, text.as_bytes(), place)
    };
    let body = scope.request.body;
    let in_body = body.as_ptr_range().contains(&document.text.as_ptr());
    let place = |text: &str| match text.as_bytes() {
        _ if scope.content.abridged => JsonAt::Form,
        part if in_body => JsonAt::Body(json::span_of(body, part)),
        part => JsonAt::Derived(json::span_of(document.text.as_bytes(), part)),
    };
    if scope.endpoint.provider.batch.as_ref().is_some_and(|batch| batch.meta) {
        if let Some((text, spans)) = meta::split(scope) {
            let events = spans.into_iter().map(|span| {
                let text = &text[span.clone()];
                item(
                    text,
                    Document::new(text.into(), &scope.endpoint.pointers).as_ref(),
                    JsonAt::Derived(span),
                )
            });
            return (events.collect(), Some(text));
        }
    } else {
        let items = scope.items().take(MAX_BATCH + 1);
        let events: Vec<_> =
            items.map(|(text, found)| item(text, Some(&found), place(text))).collect();
        if (1..=MAX_BATCH).contains(&events.len()) {
            return (events, None);
        }
    }
    // A form loses bytes on its way to JSON, so it is the form that is hashed.
    let content = match &document.text {
        Cow::Borrowed(text) => text.as_bytes(),
        Cow::Owned(_) => scope.content.bytes,
    };
    (vec![name(scope, content, place(&document.text))], None)
}

fn name(scope: Scope<'_, '_>, content: &[u8], json: JsonAt) -> Found {
    let provider = &scope.endpoint.provider;
    let mut kind = scope.render(provider.kind.as_ref()).unwrap_or(UNKNOWN_KIND.into());
    if scope.auth.is_some_and(|auth| auth.scheme == Scheme::Sns)
        && scope.endpoint.options.kind.is_none()
        && let Some(inner) = sns::inner_kind(scope)
    {
        kind = format!("{kind}.{inner}").into();
    }
    let kind = kind[..kind.floor_char_boundary(MAX_NAME)].replace(char::is_control, "?");
    let by_content = || hash(&[kind.as_bytes(), b"\0", content]);
    // U+FFFD stands for something lost in decoding, so two such keys may only look the same.
    let key = |template: Option<&Template>| {
        let text = scope.render(template)?;
        Some(if text.contains(char::REPLACEMENT_CHARACTER) && !template?.uses(&Field::Signed) {
            by_content()
        } else {
            short(text)
        })
    };
    let id = key(provider.id.as_ref()).unwrap_or_else(by_content);
    Found {
        dedup: key(provider.dedup.as_ref()).filter(|dedup| *dedup != id),
        alias: key(provider.alias.as_ref()),
        ordering_key: scope.render(provider.order_by.as_ref()).map(short),
        occurred_at: scope
            .render(provider.occurred_at.as_ref())
            .and_then(|text| time::guess(&text)),
        id,
        kind,
        json,
    }
}

/// The text itself if it is fit to store and print, else its hash.
fn short(text: Cow<'_, str>) -> String {
    if text.len() > MAX_NAME || text.contains(char::is_control) {
        hash(&[text.as_bytes()])
    } else {
        text.into_owned()
    }
}

/// Outsiders write parts of many events, so a collision must be out of their reach.
fn hash(parts: &[&[u8]]) -> String {
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    ["sha256-", &hex::encode(&digest[..16])].concat()
}
