//! A line of an export: one event, with all that another inbox needs to carry on with it.
//!
//! People keep these files, so the types here stand apart from the stored ones. Within a format they
//! only ever gain optional fields.

mod delivery;
mod request;

use std::ops::Range;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use delivery::Delivery;
pub use request::Request;

use crate::event::{self, DedupKey, Gone, Hold, Moment, Name};
use crate::providers::JsonAt;

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    source: Name,
    provider: Name,
    id: String,
    #[serde(rename = "type")]
    kind: String,
    /// In hex. The first also names the event in the ledger.
    dedup_keys: Vec<String>,
    ordering_key: Option<String>,
    occurred_at: Option<Moment>,
    #[serde(flatten)]
    pub first: Received,
    deliveries: Vec<Delivery>,
    duplicates: u32,
    last_duplicate_at: Option<Moment>,
    pub clashes: Vec<Received>,
    swept: bool,
    filtered: Option<String>,
    quarantined: Option<String>,
    expired_at: Option<Moment>,
    erased_at: Option<Moment>,
}

/// One copy of an event.
#[derive(Serialize, Deserialize)]
pub struct Received {
    #[serde(rename = "received_at")]
    at: Moment,
    json: Place,
    checksum: String,
    /// None once the body has gone.
    pub request: Option<Request>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Nowhere,
    Body(Range<usize>),
    Derived(Range<usize>),
    Form,
}

impl Record {
    /// With no requests yet.
    pub fn of(event: &event::Event) -> Self {
        let event = event.clone();
        Self {
            format: FORMAT,
            dedup_keys: event.dedup_keys().map(|key| hex::encode(key.0)).collect(),
            source: event.source,
            provider: event.provider,
            id: event.id,
            kind: event.kind,
            ordering_key: event.ordering_key,
            occurred_at: event.occurred_at,
            first: Received::of(event.received_at, event.content),
            deliveries: event.deliveries.into_iter().map(Delivery::of).collect(),
            duplicates: event.duplicates,
            last_duplicate_at: event.last_duplicate_at,
            clashes: event
                .clashes
                .into_iter()
                .map(|it| Received::of(it.received_at, it.content))
                .collect(),
            swept: event.swept,
            filtered: if let Some(Hold::Filtered(why)) = &event.hold {
                Some(why.clone())
            } else {
                None
            },
            quarantined: if let Some(Hold::Quarantined(why)) = event.hold {
                Some(why)
            } else {
                None
            },
            expired_at: if let Some(Gone::Expired(at)) = event.gone { Some(at) } else { None },
            erased_at: if let Some(Gone::Erased(at)) = event.gone { Some(at) } else { None },
        }
    }

    /// For its first copy, and then each clashing one.
    pub fn requests(&mut self) -> impl Iterator<Item = &mut Option<Request>> {
        [&mut self.first].into_iter().chain(&mut self.clashes).map(|copy| &mut copy.request)
    }

    pub fn into_event(self) -> anyhow::Result<event::Event> {
        let keys = self.dedup_keys.iter().map(|key| from_hex("dedup key", key).map(DedupKey));
        let keys = keys.collect::<anyhow::Result<Vec<_>>>()?;
        let (&key, aliases) = keys.split_first().context("it has no dedup key")?;
        let clash = |copy: Received| {
            anyhow::Ok(event::Clash { received_at: copy.at, content: copy.content()? })
        };
        let mut handlers: Vec<_> = self.deliveries.iter().map(|it| &it.handler).collect();
        handlers.sort();
        ensure!(handlers.is_sorted_by(|a, b| a < b), "it has two deliveries for one handler");
        ensure!(
            handlers.is_empty() || self.quarantined.is_none(),
            "it is quarantined, yet has deliveries"
        );
        let deliveries = self.deliveries.into_iter().map(Delivery::into_stored);
        let mut event = event::Event {
            source: self.source,
            provider: self.provider,
            id: self.id,
            key,
            aliases: aliases.to_vec(),
            kind: self.kind,
            ordering_key: self.ordering_key,
            received_at: self.first.at,
            occurred_at: self.occurred_at,
            content: self.first.content()?,
            hold: self.quarantined.map(Hold::Quarantined).or(self.filtered.map(Hold::Filtered)),
            deliveries: deliveries.collect::<anyhow::Result<_>>()?,
            duplicates: self.duplicates,
            last_duplicate_at: self.last_duplicate_at,
            clashes: self.clashes.into_iter().map(clash).collect::<anyhow::Result<_>>()?,
            swept: self.swept,
            gone: self.erased_at.map(Gone::Erased).or(self.expired_at.map(Gone::Expired)),
        };
        ensure!(
            event.gone.is_none() || !matches!(event.hold, Some(Hold::Quarantined(_))),
            "it is quarantined, yet has no body"
        );
        event.keep_gone(&[]);
        Ok(event)
    }
}

impl Received {
    fn of(at: Moment, content: event::Content) -> Self {
        let json = match content.json {
            JsonAt::Nowhere => Place::Nowhere,
            JsonAt::Body(range) => Place::Body(range),
            JsonAt::Derived(range) => Place::Derived(range),
            JsonAt::Form => Place::Form,
        };
        Self { at, json, checksum: format!("{:016x}", content.checksum), request: None }
    }

    fn content(self) -> anyhow::Result<event::Content> {
        let json = match self.json {
            Place::Nowhere => JsonAt::Nowhere,
            Place::Body(range) => JsonAt::Body(range),
            Place::Derived(range) => JsonAt::Derived(range),
            Place::Form => JsonAt::Form,
        };
        let checksum = u64::from_be_bytes(from_hex("checksum", &self.checksum)?);
        Ok(event::Content { request: event::Content::NO_REQUEST, json, checksum })
    }
}

fn from_hex<const N: usize>(what: &str, digits: &str) -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    let decoded = hex::decode_to_slice(digits, &mut bytes);
    decoded.ok().map(|()| bytes).with_context(|| format!("its {what} is not {} hex digits", 2 * N))
}
