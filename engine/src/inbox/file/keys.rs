//! The index from dedup keys and ids to events.
//!
//! Hashed keys land all over their table, so writing each with its event would cost a page apiece.
//! Instead the latest stay in memory, and a sweep through them in key order writes several to each
//! page. Nothing is at risk: the events are durable, and opening the store reads their keys again.

use std::collections::BTreeMap;

use super::Reader;
use super::journal::Table;
use super::tables::Head;
use crate::event::{Event, Seq};
use crate::inbox::Result;
use crate::inbox::keys::{Key, keys_of, keys_with_id};

/// Keys kept in memory. More makes commits cheaper, and opening slower.
const RESIDENT: usize = if cfg!(test) { 64 } else { 32_768 };
/// The fewest keys worth touching the table for.
const STRIDE: usize = RESIDENT / 64;

#[derive(Default)]
pub struct RecentKeys {
    keys: BTreeMap<Key, Seq>,
    /// Where the sweep goes on from.
    cursor: Key,
    /// The keys of all events before this one were in memory when the sweep began.
    sweep_covers: Seq,
}

impl RecentKeys {
    pub fn recover(reader: &Reader) -> Result<Self> {
        let head = reader.head()?;
        let mut keys = Vec::new();
        for found in reader.events_from(head.indexed_below)? {
            let (seq, event) = found?;
            keys.extend(keys_of(seq, &event).map(|key| (key, seq)));
        }
        Ok(Self { keys: keys.into_iter().collect(), cursor: (0, 0), sweep_covers: head.next_seq })
    }

    pub fn get(&self, key: Key) -> Option<Seq> {
        self.keys.get(&key).copied()
    }

    pub fn add(&mut self, seq: Seq, event: &Event) {
        self.keys.extend(keys_of(seq, event).map(|key| (key, seq)));
    }

    pub fn with_id(&self, id: &str) -> Vec<Seq> {
        self.keys.range(keys_with_id(id)).map(|(_, &seq)| seq).collect()
    }

    /// Writes the next stretch of keys, if memory holds too many, and returns them.
    pub fn sweep(
        &mut self,
        table: &mut Table<Key, Seq>,
        head: &mut Head,
        added: usize,
    ) -> Result<Vec<Key>> {
        if self.keys.len() < RESIDENT + STRIDE {
            return Ok(Vec::new());
        }
        // Faster than they arrive, yet never so many that one commit stalls.
        let count = STRIDE.max(2 * added);
        let mut written = Vec::with_capacity(count);
        for (&key, &seq) in self.keys.range(self.cursor..).take(count) {
            table.insert(key, seq)?;
            written.push(key);
        }
        match written.last() {
            Some(&last) if written.len() == count => self.cursor = last,
            _ => {
                head.indexed_below = std::mem::replace(&mut self.sweep_covers, head.next_seq);
                self.cursor = (0, 0);
            }
        }
        Ok(written)
    }

    /// For keys whose sweep has committed, or whose event has been removed.
    pub fn forget(&mut self, keys: &[Key]) {
        for key in keys {
            self.keys.remove(key);
        }
    }
}
