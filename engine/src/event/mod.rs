//! The vocabulary that every stage shares: requests, events, deliveries and attempts.
//!
//! These types are also what the inbox stores, by position. Adding a field, or reordering variants,
//! makes a new store format.

mod delivery;
mod gone;
mod moment;
mod rate;
mod request;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use delivery::{Attempt, Delivery, Mark, Outcome, Pending, State, Turn, Version};
pub use gone::{ERASED, Gone};
pub use moment::Moment;
pub use rate::{Meter, Rate};
pub use request::{PackedRequest, Request};

use crate::providers::JsonAt;

/// The name of a source, provider, handler or database.
pub type Name = Arc<str>;

/// An event's place in the order of arrival. It means nothing outside one inbox.
pub type Seq = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub source: Name,
    pub provider: Name,
    /// The provider's id, or a content hash where it gives none.
    pub id: String,
    pub key: DedupKey,
    /// Further keys that make a copy a duplicate, such as a signature that covers only part of it.
    pub aliases: Vec<DedupKey>,
    pub kind: String,
    pub ordering_key: Option<String>,
    pub received_at: Moment,
    pub occurred_at: Option<Moment>,
    pub content: Content,
    /// Why the event has no deliveries, if not for want of a handler.
    pub hold: Option<Hold>,
    pub deliveries: Vec<Delivery>,
    pub duplicates: u32,
    pub last_duplicate_at: Option<Moment>,
    /// Copies that came under the same key with other content.
    pub clashes: Vec<Clash>,
    /// A sweep fetched it from the provider.
    pub swept: bool,
    /// Why its body is no longer stored.
    pub gone: Option<Gone>,
}

impl Event {
    pub fn delivery(&self, handler: &str) -> Option<&Delivery> {
        self.deliveries.iter().find(|delivery| *delivery.handler == *handler)
    }

    /// Its own, and then each clashing copy's.
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        [&self.content].into_iter().chain(self.clashes.iter().map(|clash| &clash.content))
    }

    pub fn delivery_mut(&mut self, handler: &str) -> Option<&mut Delivery> {
        self.deliveries.iter_mut().find(|delivery| *delivery.handler == *handler)
    }

    pub fn contents_mut(&mut self) -> impl Iterator<Item = &mut Content> {
        [&mut self.content]
            .into_iter()
            .chain(self.clashes.iter_mut().map(|clash| &mut clash.content))
    }

    pub fn dedup_keys(&self) -> impl Iterator<Item = DedupKey> {
        [self.key].into_iter().chain(self.aliases.iter().copied())
    }

    /// Names this event for one handler, the same in every inbox that receives it.
    pub fn ledger_key(&self, handler: &str) -> [u8; 16] {
        digest(&[handler.as_bytes(), self.source.as_bytes(), &self.key.0])
    }
}

/// A delivery, with all that running it takes.
#[derive(Debug)]
pub struct Job {
    pub seq: Seq,
    pub event: Event,
    pub delivery: Delivery,
    pub request: Arc<Request>,
}

impl Job {
    /// The same on every attempt, and new for each replay.
    pub fn idempotency_key(&self) -> String {
        let key = self.event.ledger_key(&self.delivery.handler);
        format!("{}-{}", hex::encode(key), self.delivery.generation)
    }
}

/// Where an event's bytes are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub request: u64,
    pub json: JsonAt,
    /// Tells a true duplicate from a clash without reading the first copy.
    pub checksum: u64,
}

impl Content {
    /// For a copy whose request this inbox never stored.
    pub const NO_REQUEST: u64 = u64::MAX;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    pub received_at: Moment,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    Filtered(String),
    Quarantined(String),
}

/// What makes two copies one event, within a source. A hash, since an id can be any size and hold NUL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DedupKey(pub [u8; 16]);

impl DedupKey {
    pub fn of(text: &str) -> Self {
        Self(digest(&[text.as_bytes()]))
    }
}

/// Each part's length goes in too, so that no two lists give the same bytes.
fn digest(parts: &[&[u8]]) -> [u8; 16] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    std::array::from_fn(|index| hash[index])
}

#[cfg(test)]
impl Event {
    /// An event from the source `shop`, waiting for the given handlers.
    pub fn sample(id: &str, handlers: &[&str]) -> Self {
        Self {
            source: "shop".into(),
            provider: "stripe".into(),
            id: id.into(),
            key: DedupKey::of(id),
            aliases: Vec::new(),
            kind: "sale".into(),
            ordering_key: None,
            received_at: Moment::from_millis(1_000),
            occurred_at: None,
            content: Content { request: 0, json: JsonAt::Nowhere, checksum: 0 },
            hold: None,
            deliveries: handlers.iter().map(|name| Delivery::new((*name).into())).collect(),
            duplicates: 0,
            last_duplicate_at: None,
            clashes: Vec::new(),
            swept: false,
            gone: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another value would apply every stored event a second time.
    #[test]
    fn a_ledger_key_never_changes() {
        let key = Event::sample("evt_1", &[]).ledger_key("payments");
        assert_eq!(hex::encode(key), "869c31116cb9c8fbe51f8ac5b441a695");
    }
}
