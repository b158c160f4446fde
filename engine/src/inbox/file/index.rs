//! What makes searches quick. It holds nothing that the events do not imply, and no text.
//!
//! The writer is the engine's bottleneck, so a new event costs the index no write. Events are
//! summarised a [`block`] at a time, once most of their deliveries have ended. Only dead deliveries
//! have an entry each, under their cause.

mod block;
pub mod sieve;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use redb::ReadableTable;
use serde::de::DeserializeOwned;

use super::journal::{Table, WriteTransaction};
use super::tables;
use crate::event::{Delivery, Event, Seq, State};
use crate::inbox::encoding::{decode, decode_event, encode};
use crate::inbox::queues::hash;
use crate::inbox::{CauseId, Result};
use block::{Keys, Outline};

/// A [`Section`], and what it is keyed by.
pub type IndexKey = (u8, u64, u64, u64);

#[derive(Clone, Copy)]
pub enum Section {
    /// How many blocks have been summarised.
    Sealed = 0,
    /// An [`Outline`], by block.
    Outlines = 1,
    /// The [`Keys`], by block.
    Keys = 2,
    /// Nothing, by cause and event.
    Dead = 3,
    /// A count of the dead, by handler and cause.
    Causes = 4,
}

impl Section {
    pub fn key(self, first: u64, second: u64) -> IndexKey {
        (self as u8, first, second, 0)
    }
}

pub struct Index<'t> {
    table: Table<'t, IndexKey, &'static [u8]>,
    sealed: u64,
    /// These are written back once, at the end.
    changed: BTreeMap<u64, Change>,
    counts: BTreeMap<IndexKey, i64>,
}

/// What has happened to a sealed block.
#[derive(Default)]
struct Change {
    outline: Outline,
    keys: Vec<(Seq, u16)>,
    lost_events: bool,
}

impl Change {
    fn add(&mut self, seq: Seq, event: &Event) {
        self.outline.add(seq, event);
        self.keys.extend(event.ordering_key.as_deref().map(|key| (seq, Keys::print(key))));
    }
}

impl<'t> Index<'t> {
    pub fn open(transaction: &'t WriteTransaction<'t>) -> Result<Self> {
        let table = transaction.open_table(tables::INDEX)?;
        let sealed = stored(&table, Section::Sealed.key(0, 0))?;
        Ok(Self { table, sealed, changed: BTreeMap::new(), counts: BTreeMap::new() })
    }

    /// An event has been added or changed. `before` is the deliveries that it had.
    pub fn note(&mut self, seq: Seq, event: &Event, before: &[Delivery]) -> Result<()> {
        if let Some(change) = self.change_of(seq) {
            change.add(seq, event);
        }
        self.move_dead(seq, before, &event.deliveries)
    }

    /// An event has been removed.
    pub fn forget(&mut self, seq: Seq, event: &Event) -> Result<()> {
        if let Some(change) = self.change_of(seq) {
            change.lost_events = true;
        }
        self.move_dead(seq, &event.deliveries, &[])
    }

    /// Ends the transaction's changes. Every event is before `next_seq`.
    pub fn finish(&mut self, events: &Table<Seq, &'static [u8]>, next_seq: Seq) -> Result<()> {
        for (block, change) in std::mem::take(&mut self.changed) {
            if change.lost_events && events.range(block::seqs(block))?.next().is_none() {
                self.table.remove(Section::Outlines.key(block, 0))?;
                self.table.remove(Section::Keys.key(block, 0))?;
            } else {
                self.widen(block, &change)?;
            }
        }
        for (key, change) in std::mem::take(&mut self.counts) {
            match stored::<u64>(&self.table, key)?.saturating_add_signed(change) {
                0 => self.table.remove(key)?,
                count => self.table.insert(key, &*encode(&count))?,
            };
        }
        // A block behind, since most of its deliveries have ended by then.
        while self.sealed + 1 < block::of(next_seq) {
            self.seal(events)?;
        }
        Ok(())
    }

    fn change_of(&mut self, seq: Seq) -> Option<&mut Change> {
        (block::of(seq) < self.sealed).then(|| self.changed.entry(block::of(seq)).or_default())
    }

    fn seal(&mut self, events: &Table<Seq, &'static [u8]>) -> Result<()> {
        let mut change = Change::default();
        for entry in events.range(block::seqs(self.sealed))? {
            let (seq, bytes) = entry?;
            // Failing the commit would let one damaged record stop intake for good.
            if let Ok(event) = decode_event(bytes.value()) {
                change.add(seq.value(), &event);
            }
        }
        self.widen(self.sealed, &change)?;
        self.sealed += 1;
        self.table.insert(Section::Sealed.key(0, 0), &*encode(&self.sealed))?;
        Ok(())
    }

    fn widen(&mut self, block: u64, change: &Change) -> Result<()> {
        let key = Section::Outlines.key(block, 0);
        let mut outline: Outline = stored(&self.table, key)?;
        if outline.widen(&change.outline) {
            self.table.insert(key, &*encode(&outline))?;
        }
        if !change.keys.is_empty() {
            let key = Section::Keys.key(block, 0);
            let mut keys = self.table.get(key)?.map(|it| it.value().to_vec()).unwrap_or_default();
            if Keys::set(&mut keys, &change.keys) {
                self.table.insert(key, &*keys)?;
            }
        }
        Ok(())
    }

    fn move_dead(&mut self, seq: Seq, before: &[Delivery], after: &[Delivery]) -> Result<()> {
        let (before, after) = (dead_among(before), dead_among(after));
        for &(handler, CauseId(cause)) in before.iter().filter(|dead| !after.contains(dead)) {
            if self.table.remove(Section::Dead.key(cause, seq))?.is_some() {
                *self.counts.entry(Section::Causes.key(handler, cause)).or_default() -= 1;
            }
        }
        for &(handler, CauseId(cause)) in after.iter().filter(|dead| !before.contains(dead)) {
            if self.table.insert(Section::Dead.key(cause, seq), &[][..])?.is_none() {
                *self.counts.entry(Section::Causes.key(handler, cause)).or_default() += 1;
            }
        }
        Ok(())
    }
}

/// A hash of each one's handler, and its cause.
fn dead_among(deliveries: &[Delivery]) -> Vec<(u64, CauseId)> {
    let dead = deliveries.iter().filter(|delivery| delivery.state == State::Dead);
    dead.filter_map(|delivery| Some((hash(&delivery.handler), CauseId::of(delivery)?))).collect()
}

pub fn stored<T: DeserializeOwned + Default>(
    table: &impl ReadableTable<IndexKey, &'static [u8]>,
    key: IndexKey,
) -> Result<T> {
    table.get(key)?.map_or_else(|| Ok(T::default()), |bytes| decode("index", bytes.value()))
}
