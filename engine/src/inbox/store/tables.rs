//! The layout of the file. Any change here, or to a stored type, is a new [`FORMAT`].

use std::ops::RangeInclusive;

use redb::{ReadTransaction, ReadableTable, TableDefinition};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::index::IndexKey;
use super::journal::{Table, WriteTransaction};
use super::rows::AnyTable;
use crate::event::{Delivery, Event, Moment, Seq, State, Turn};
use crate::inbox::{InboxError, Result};

pub const FORMAT: u32 = 2;

/// Holds `format`, as four big-endian bytes in every format to come, and `head`.
pub const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
pub const HANDLERS: TableDefinition<&str, &[u8]> = TableDefinition::new("handlers");
pub const EVENTS: TableDefinition<Seq, &[u8]> = TableDefinition::new("events");
pub const REQUESTS: TableDefinition<Part, &[u8]> = TableDefinition::new("requests");
/// For each request that several events refer to, a list of them.
pub const SHARED: TableDefinition<u64, &[u8]> = TableDefinition::new("shared");
pub const MODULES: TableDefinition<Part, &[u8]> = TableDefinition::new("modules");
pub const KEYS: TableDefinition<Key, Seq> = TableDefinition::new("keys");
pub const QUEUES: TableDefinition<Place, ()> = TableDefinition::new("queues");
pub const INDEX: TableDefinition<IndexKey, &[u8]> = TableDefinition::new("index");
/// By handler and generation.
pub const REPLAYS: TableDefinition<(&str, u32), &[u8]> = TableDefinition::new("replays");
pub const NOTES: TableDefinition<&str, &[u8]> = TableDefinition::new("notes");

/// In the order of copying. A copied table must be kept up to date, so the costly ones to change go last.
pub const ALL: &[&dyn AnyTable] = &[
    &MODULES, &REQUESTS, &SHARED, &EVENTS, &INDEX, &KEYS, &QUEUES, &REPLAYS, &NOTES, &HANDLERS,
    &META,
];

/// A blob's id, and which piece of it this is.
pub type Part = (u64, u32);
/// redb rounds a page up to a power of two, so a piece is a little under one.
const PART_BYTES: usize = (64 << 10) - 64;

/// A hash of an event's id or dedup key, and what tells apart the events that share it.
pub type Key = (u128, u64);

/// A place in a queue: its owner, which queue, a rank within that, and the event.
pub type Place = (u64, u8, u64, Seq);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub id: u64,
    pub next_seq: Seq,
    pub next_request: u64,
    /// Every event before this one has its keys in [`KEYS`].
    pub indexed_below: Seq,
    pub quarantined: u64,
    /// Of all keys and values.
    pub live_bytes: u64,
    /// When the latest event that retention has removed had arrived.
    pub forgotten_until: Option<Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// Pending deliveries that have not run yet.
    Arrivals = 0,
    /// All other pending deliveries, to find the oldest.
    Delayed = 1,
    /// Ranked by when they are due.
    Timers = 2,
    /// Ranked by a hash of their blocker.
    Blocked = 3,
    Dead = 4,
    /// Events, which no handler owns.
    Quarantined = 5,
    /// These three are ranked by a hash of the ordering key. The first wait for that key.
    Behind = 6,
    /// They were cut short before their first attempt, so they keep their place in the key's order.
    Interrupted = 7,
    /// They wait for a retry or a migration, and keep their place only under `strict_order`.
    Retrying = 8,
}

impl Queue {
    pub fn place(self, owner: &str, rank: u64, seq: Seq) -> Place {
        (hash(owner), self as u8, rank, seq)
    }

    /// The owner's places in this queue, from a rank and event on.
    pub fn from(self, owner: &str, rank: u64, seq: Seq) -> RangeInclusive<Place> {
        self.place(owner, rank, seq)..=self.place(owner, u64::MAX, Seq::MAX)
    }
}

/// Every queue that a delivery stands in. The queues hold nothing that the events do not imply.
pub fn places(
    seq: Seq,
    key: Option<u64>,
    delivery: &Delivery,
) -> impl Iterator<Item = Place> + Clone + use<> {
    let place = |queue: Queue, rank| Some(queue.place(&delivery.handler, rank, seq));
    let places = match &delivery.state {
        State::Done(_) | State::Skipped(_) | State::Dismissed => [None; 4],
        State::Dead => [place(Queue::Dead, 0), None, None, None],
        State::Pending(pending) if pending.turn == Turn::Arrival => {
            [place(Queue::Arrivals, 0), None, None, None]
        }
        State::Pending(pending) => {
            let untried = delivery.attempts.is_empty() && delivery.generation == 0;
            let by_key = match pending.turn {
                Turn::Behind => Queue::Behind,
                _ if untried && pending.blocked_by.is_none() => Queue::Interrupted,
                _ => Queue::Retrying,
            };
            let due = if let Turn::At(due) = pending.turn { Some(due) } else { None };
            [
                place(Queue::Delayed, 0),
                due.and_then(|due| place(Queue::Timers, due.millis())),
                pending.blocked_by.as_ref().and_then(|by| place(Queue::Blocked, hash(by))),
                key.and_then(|key| place(by_key, key)),
            ]
        }
    };
    places.into_iter().flatten()
}

/// Two sources' keys may be alike, but a handler has one source.
pub fn ordering_key(event: &Event) -> Option<u64> {
    event.ordering_key.as_deref().map(hash)
}

/// The first event that each of a handler's blockers holds up.
pub fn first_of_each_blocker(
    queues: &impl ReadableTable<Place, ()>,
    handler: &str,
) -> Result<Vec<Seq>> {
    // A handler that builds table names from its events could have no end of them.
    const MOST: usize = 64;
    let (mut firsts, mut next_rank) = (Vec::new(), Some(0));
    while let Some(rank) = next_rank.filter(|_| firsts.len() < MOST) {
        let Some(entry) = queues.range(Queue::Blocked.from(handler, rank, 0))?.next() else {
            break;
        };
        let (_, _, rank, seq) = entry?.0.value();
        firsts.push(seq);
        next_rank = rank.checked_add(1);
    }
    Ok(firsts)
}

pub fn hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}

pub fn create(transaction: &WriteTransaction, head: &Head) -> Result<()> {
    ALL.iter().try_for_each(|table| table.create(transaction))?;
    let mut meta = transaction.open_table(META)?;
    meta.insert("format", &FORMAT.to_be_bytes()[..])?;
    meta.insert("head", &*encode(head))?;
    Ok(())
}

pub fn format(transaction: &ReadTransaction) -> Result<u32> {
    let meta = transaction.open_table(META)?;
    let bytes = meta.get("format")?.and_then(|bytes| bytes.value().try_into().ok());
    bytes.map(u32::from_be_bytes).ok_or(InboxError::Damaged("format"))
}

pub fn head(meta: &impl ReadableTable<&'static str, &'static [u8]>) -> Result<Head> {
    decode_grown("head", meta.get("head")?.ok_or(InboxError::Damaged("head"))?.value())
}

pub fn event(events: &impl ReadableTable<Seq, &'static [u8]>, seq: Seq) -> Result<Event> {
    event_if_kept(events, seq)?.ok_or(InboxError::Damaged("queue"))
}

/// For a number that came from another snapshot: retention may have removed its event since.
pub fn event_if_kept(
    events: &impl ReadableTable<Seq, &'static [u8]>,
    seq: Seq,
) -> Result<Option<Event>> {
    events.get(seq)?.map(|bytes| decode_event(bytes.value())).transpose()
}

pub fn decode_event(bytes: &[u8]) -> Result<Event> {
    decode_grown("event", bytes)
}

/// An event or a head from format 1 ends before its last two fields, for which zeros say none.
fn decode_grown<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    decode(what, bytes).or_else(|_| decode(what, &[bytes, &[0, 0]].concat()))
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(record, Vec::with_capacity(256)).expect("stored types have known lengths")
}

pub fn decode<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| InboxError::Damaged(what))
}

pub fn remove_blob(table: &mut Table<Part, &[u8]>, id: u64) -> Result<()> {
    for index in 0.. {
        if table.remove((id, index))?.is_none_or(|part| part.value().len() < PART_BYTES) {
            break;
        }
    }
    Ok(())
}

pub fn put_blob(table: &mut Table<Part, &[u8]>, id: u64, blob: &[u8]) -> Result<()> {
    for (index, part) in (0..).zip(blob.chunks(PART_BYTES)) {
        table.insert((id, index), part)?;
    }
    Ok(())
}

/// Empty if there is none.
pub fn blob(table: &impl ReadableTable<Part, &'static [u8]>, id: u64) -> Result<Vec<u8>> {
    let mut blob = Vec::new();
    for index in 0.. {
        let Some(part) = table.get((id, index))? else {
            break;
        };
        blob.extend_from_slice(part.value());
        if part.value().len() < PART_BYTES {
            break;
        }
    }
    Ok(blob)
}
