//! From a request's bytes to what the inbox should store. It is pure.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::Method;
use actix_web::http::Uri;
use actix_web::http::header::HeaderMap;
use bytes::Bytes;
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::route::route;
use crate::config::{Source, Subject};
use crate::event::{Content, DedupKey, Event, Moment, PackedRequest};
use crate::inbox::{Arrival, Routing};
use crate::providers::{Answer, Authentic, Certificate, Found, Refusal, Request, Verdict};

/// A request whose body has all arrived.
pub struct Incoming {
    pub source: Arc<Source>,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub began: Instant,
}

pub enum Examined {
    Store(Arrival, Answer),
    Handshake { answer: Answer, then_get: Option<String> },
    NeedsCertificate(String),
    Refused(Refusal),
}

pub fn examine(incoming: &Incoming, certificate: Option<&Certificate>, now: Timestamp) -> Examined {
    let Incoming { source, method, uri, headers, body, .. } = incoming;
    let headers: Vec<(&str, &[u8])> =
        headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let (path, query) = (uri.path(), uri.query().unwrap_or_default());
    let (method, served_since) = (method.as_str(), Some(source.traffic().since().into()));
    let request =
        Request { method, path, query, headers: &headers, body, certificate, served_since };

    match source.endpoint.verify(&request, now) {
        Verdict::Authentic(Authentic { events, derived, answer, key }) => {
            if let Some(key) = key {
                source.secrets[key].matched(now.into());
            }
            Examined::Store(arrival(source, headers, body, events, &derived, now.into()), answer)
        }
        Verdict::Handshake { answer, then_get } => Examined::Handshake { answer, then_get },
        Verdict::NeedsCertificate(url) => Examined::NeedsCertificate(url),
        Verdict::Refused(refusal) => Examined::Refused(refusal),
    }
}

/// For a body that came from no stranger: one that a sweep fetched, or a fixture.
pub fn examine_trusted(
    source: &Source,
    headers: &[(String, String)],
    body: &[u8],
    now: Moment,
) -> Arrival {
    let headers: Vec<_> = headers.iter().map(|(name, value)| (&**name, value.as_bytes())).collect();
    let (method, path) = ("POST", &source.paths[0]);
    let request = Request { method, path, headers: &headers, body, ..Request::default() };
    let Authentic { events, derived, .. } = source.endpoint.read_trusted(&request);
    arrival(source, headers, body, events, &derived, now)
}

fn arrival(
    source: &Source,
    mut headers: Vec<(&str, &[u8])>,
    body: &[u8],
    events: Vec<Found>,
    derived: &str,
    now: Moment,
) -> Arrival {
    headers.retain(|(name, _)| !source.endpoint.is_credential(name));
    headers.sort_by_key(|(name, _)| *name);
    let event = |found: Found| {
        let (at, derived) = (&found.json, derived.as_bytes());
        let checksum = xxh3_64(at.source(body, derived).unwrap_or(body));
        let subject = Subject { headers: &headers, at, body, derived, json: OnceCell::new() };
        let routing = route(source, &found.kind, &subject);
        describe(source, found, routing, checksum, now)
    };
    let events = events.into_iter().map(event).collect();
    let request = PackedRequest::new(headers.iter().copied(), body, derived.as_bytes());
    Arrival { request, events }
}

fn describe(source: &Source, found: Found, routing: Routing, checksum: u64, now: Moment) -> Event {
    Event {
        source: source.name.clone(),
        provider: source.provider.clone(),
        key: DedupKey::of(found.dedup.as_ref().unwrap_or(&found.id)),
        aliases: found.alias.iter().map(|alias| DedupKey::of(alias)).collect(),
        id: found.id,
        kind: found.kind,
        ordering_key: found.ordering_key,
        received_at: now,
        occurred_at: found.occurred_at.map(Moment::from),
        content: Content { request: 0, json: found.json, checksum },
        hold: routing.hold,
        deliveries: routing.deliveries,
        duplicates: 0,
        last_duplicate_at: None,
        clashes: Vec::new(),
        swept: false,
        gone: None,
    }
}
