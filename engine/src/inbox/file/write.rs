//! One commit's changes. It keeps the queues and counts in step with the events.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use redb::ReadableTable;

use super::index::Index;
use super::journal::{Table, WriteTransaction};
use super::keys::RecentKeys;
use super::tables::{self, Head, Part};
use crate::event::{Delivery, Event, Name, Seq, State};
use crate::inbox::encoding::{decode, encode};
use crate::inbox::keys::Key;
use crate::inbox::queues::{Place, Queue, is_quarantined, ordering_key, places};
use crate::inbox::{Deploy, HandlerRecord, Result};

pub struct Writer<'t> {
    pub(super) transaction: &'t WriteTransaction<'t>,
    pub(super) events: Table<'t, Seq, &'static [u8]>,
    pub(super) requests: Table<'t, Part, &'static [u8]>,
    pub(super) keys: Table<'t, Key, Seq>,
    queues: Table<'t, Place, ()>,
    handlers: Table<'t, &'static str, &'static [u8]>,
    meta: Table<'t, &'static str, &'static [u8]>,
    pub(super) index: Index<'t>,
    pub(super) recent: &'t Mutex<RecentKeys>,
    pub(super) head: Head,
    pub(super) added: usize,
    /// Written back once, at the end.
    records: HashMap<Name, HandlerRecord>,
    woken: HashSet<Name>,
}

impl<'t> Writer<'t> {
    pub(super) fn new(
        transaction: &'t WriteTransaction<'t>,
        recent: &'t Mutex<RecentKeys>,
    ) -> Result<Self> {
        let meta = transaction.open_table(tables::META)?;
        Ok(Self {
            transaction,
            events: transaction.open_table(tables::EVENTS)?,
            requests: transaction.open_table(tables::REQUESTS)?,
            keys: transaction.open_table(tables::KEYS)?,
            queues: transaction.open_table(tables::QUEUES)?,
            handlers: transaction.open_table(tables::HANDLERS)?,
            head: tables::head(&meta)?,
            meta,
            index: Index::open(transaction)?,
            recent,
            added: 0,
            records: HashMap::new(),
            woken: HashSet::new(),
        })
    }

    /// Writes what was held back, and returns the keys that this commit moves to the index.
    pub(super) fn finish(mut self) -> Result<Vec<Key>> {
        for (name, record) in &self.records {
            self.handlers.insert(&**name, &*encode(record))?;
        }
        self.index.finish(&self.events, self.head.next_seq)?;
        let indexed = self.recent.lock().sweep(&mut self.keys, &mut self.head, self.added)?;
        self.head.live_bytes =
            self.head.live_bytes.saturating_add_signed(self.transaction.growth());
        self.meta.insert("head", &*encode(&self.head))?;
        Ok(indexed)
    }

    pub fn record_deploy(&mut self, handler: &Name, deploy: Deploy, module: &[u8]) -> Result<()> {
        let mut modules = self.transaction.open_table(tables::MODULES)?;
        let id = |deploy: &Deploy| u64::from_be_bytes(deploy.version.0);
        if modules.get((id(&deploy), 0))?.is_none() {
            tables::put_blob(&mut modules, id(&deploy), module)?;
        }
        if let Some(forgotten) = self.record(handler)?.add_deploy(deploy)
            && !self.every_record()?.any(|record| record.has_version(forgotten.version))
        {
            tables::remove_blob(&mut modules, id(&forgotten))?;
        }
        Ok(())
    }

    pub fn set_note(&mut self, name: &str, json: &[u8]) -> Result<()> {
        self.transaction.open_table(tables::NOTES)?.insert(name, json)?;
        Ok(())
    }

    pub(super) fn record(&mut self, name: &Name) -> Result<&mut HandlerRecord> {
        Ok(match self.records.entry(name.clone()) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(slot) => {
                let stored =
                    self.handlers.get(&**name)?.map(|bytes| decode("handler", bytes.value()));
                slot.insert(stored.transpose()?.unwrap_or_default())
            }
        })
    }

    pub fn wake(&mut self, handler: &Name) {
        if !self.woken.contains(handler) {
            self.woken.insert(handler.clone());
        }
    }

    pub(super) fn handlers_touched(&self) -> usize {
        self.records.len()
    }

    pub fn take_woken(&mut self) -> HashSet<Name> {
        std::mem::take(&mut self.woken)
    }

    fn every_record(&mut self) -> Result<impl Iterator<Item = &HandlerRecord>> {
        let names = self.handlers.iter()?.map(|entry| Ok(Name::from(entry?.0.value())));
        for name in names.collect::<Result<Vec<_>>>()? {
            self.record(&name)?;
        }
        Ok(self.records.values())
    }

    pub(super) fn put(
        &mut self,
        seq: Seq,
        event: &Event,
        before: &[Delivery],
        key_before: Option<u64>,
        was_quarantined: bool,
    ) -> Result<()> {
        self.events.insert(seq, &*encode(event))?;
        self.index.note(seq, event, before)?;
        self.head.never_erased &= !event.is_erased();
        let key = ordering_key(event);
        // Deliveries are only ever added, so the two lists line up.
        for (index, delivery) in event.deliveries.iter().enumerate() {
            match before.get(index) {
                Some(old) if places(seq, key_before, old).eq(places(seq, key, delivery)) => {
                    continue;
                }
                Some(old) => self.dequeue(seq, key_before, old)?,
                None => {}
            }
            self.enqueue(seq, key, delivery)?;
        }
        let quarantine = Queue::Quarantined.place("", 0, seq);
        if is_quarantined(event) && !was_quarantined {
            self.queues.insert(quarantine, ())?;
            self.head.quarantined += 1;
        } else if was_quarantined && !is_quarantined(event) {
            self.queues.remove(quarantine)?;
            self.head.quarantined -= 1;
        }
        Ok(())
    }

    fn enqueue(&mut self, seq: Seq, key: Option<u64>, delivery: &Delivery) -> Result<()> {
        for place in places(seq, key, delivery) {
            self.queues.insert(place, ())?;
        }
        if matches!(delivery.state, State::Pending(_)) {
            self.wake(&delivery.handler);
        }
        self.count(delivery, 1)
    }

    fn dequeue(&mut self, seq: Seq, key: Option<u64>, delivery: &Delivery) -> Result<()> {
        for place in places(seq, key, delivery) {
            self.queues.remove(place)?;
        }
        self.count(delivery, -1)
    }

    fn count(&mut self, delivery: &Delivery, change: i64) -> Result<()> {
        let add = |count: &mut u64| *count = count.saturating_add_signed(change);
        match &delivery.state {
            State::Pending(pending) => {
                let record = self.record(&delivery.handler)?;
                add(&mut record.pending);
                if pending.blocked_by.is_some() {
                    add(&mut record.blocked);
                }
            }
            State::Dead => add(&mut self.record(&delivery.handler)?.dead),
            State::Done(_) | State::Skipped(_) | State::Dismissed => {}
        }
        Ok(())
    }
}
