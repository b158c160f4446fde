//! The layout of the file. Any change here, or to a stored type, is a new [`FORMAT`].

use redb::{ReadTransaction, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use super::index::IndexKey;
use super::journal::{Table, WriteTransaction};
use super::rows::AnyTable;
use crate::event::{Event, Moment, Seq};
use crate::inbox::encoding::{decode_event, decode_grown, encode};
use crate::inbox::keys::Key;
use crate::inbox::queues::{MOST_BLOCKERS, Place, Queue};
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
    /// The latest of the log's records that the tables have.
    pub logged: u64,
    /// If so, no arrival can be a copy of an erased event.
    pub never_erased: bool,
}

/// The first event that each of a handler's blockers holds up.
pub fn first_of_each_blocker(
    queues: &impl ReadableTable<Place, ()>,
    handler: &str,
) -> Result<Vec<Seq>> {
    let (mut firsts, mut next_rank) = (Vec::new(), Some(0));
    while let Some(rank) = next_rank.filter(|_| firsts.len() < MOST_BLOCKERS) {
        let Some(entry) = queues.range(Queue::Blocked.from(handler, rank, 0))?.next() else {
            break;
        };
        let (_, _, rank, seq) = entry?.0.value();
        firsts.push(seq);
        next_rank = rank.checked_add(1);
    }
    Ok(firsts)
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
