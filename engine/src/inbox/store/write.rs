//! The changes that a commit can hold. Each keeps the queues and counts in step with the events.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use redb::ReadableTable;

use super::index::Index;
use super::journal::{Table, WriteTransaction};
use super::keys::RecentKeys;
use super::replays::replayable;
use super::tables::{self, Head, Key, Part, Place, Queue, decode, encode, places};
use crate::event::{Delivery, Event, Hold, Moment, Name, Seq, State, Turn};
use crate::inbox::{HandlerRecord, Lease, PAGE, Result, Routing, Settled};

pub struct Writer<'t> {
    pub(super) transaction: &'t WriteTransaction<'t>,
    pub(super) events: Table<'t, Seq, &'static [u8]>,
    pub(super) requests: Table<'t, Part, &'static [u8]>,
    pub(super) keys: Table<'t, Key, Seq>,
    queues: Table<'t, Place, ()>,
    pub(super) handlers: Table<'t, &'static str, &'static [u8]>,
    meta: Table<'t, &'static str, &'static [u8]>,
    pub(super) index: Index<'t>,
    pub(super) recent: &'t Mutex<RecentKeys>,
    pub(super) head: Head,
    pub(super) added: usize,
    /// Written back once, at the end.
    pub(super) records: HashMap<Name, HandlerRecord>,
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

    pub fn settle(&mut self, lease: &Lease, settled: Settled) -> Result<()> {
        if let Some(replay) = lease.replay {
            self.count_replayed(&lease.handler, replay, &settled.deliveries)?;
        }
        for (seq, delivery) in settled.deliveries {
            assert!(lease.covers(seq), "only a lease's holder may settle");
            // Retention spares what is pending, which an event that is being replayed is not.
            if lease.replay.is_some() && replayable(&self.events, seq)?.is_none() {
                continue;
            }
            self.edit(seq, |event| {
                if let Some(stored) = event.delivery_mut(&lease.handler) {
                    *stored = delivery;
                } else {
                    event.deliveries.push(delivery);
                    event.hold = None;
                }
            })?;
        }
        if let Some(mark) = settled.mark {
            self.handler(&lease.handler)?.marks.insert(mark.lane, mark.serial);
        }
        Ok(())
    }

    /// Moves deliveries that are due, but wait for their ordering keys, out of claims' way.
    pub fn put_behind(&mut self, handler: &str, seqs: &[Seq], now: Moment) -> Result<()> {
        for &seq in seqs {
            self.edit(seq, |event| {
                if let Some(Delivery { state: State::Pending(pending), .. }) =
                    event.delivery_mut(handler)
                    && (pending.turn == Turn::Arrival
                        || matches!(pending.turn, Turn::At(due) if due <= now))
                {
                    pending.turn = Turn::Behind;
                }
            })?;
        }
        Ok(())
    }

    /// Gives a turn to a page of the deliveries with this blocker, or else to one for each
    /// blocker. Returns where the next page starts.
    pub fn unblock(
        &mut self,
        handler: &str,
        blocker: Option<&str>,
        from: Seq,
    ) -> Result<Option<Seq>> {
        let seqs = match blocker.map(tables::hash) {
            None => tables::first_of_each_blocker(&self.queues, handler)?,
            Some(rank) => {
                let range = Queue::Blocked.place(handler, rank, from)
                    ..=Queue::Blocked.place(handler, rank, Seq::MAX);
                let page = self.queues.range(range)?.take(PAGE);
                page.map(|entry| Ok(entry?.0.value().3)).collect::<Result<_>>()?
            }
        };
        let now = Moment::now();
        for &seq in &seqs {
            self.edit(seq, |event| {
                for delivery in &mut event.deliveries {
                    if let State::Pending(pending) = &mut delivery.state
                        && *delivery.handler == *handler
                        && pending.turn == Turn::Unblocked
                    {
                        pending.turn = Turn::At(now);
                        // Only a probe keeps its blocker: its success is what frees the others.
                        pending.blocked_by.take_if(|_| blocker.is_some());
                    }
                }
            })?;
        }
        Ok(seqs.get(PAGE - 1).map(|last| last + 1))
    }

    pub fn release(&mut self, seq: Seq, routing: Routing) -> Result<bool> {
        self.edit(seq, |event| {
            let quarantined = is_quarantined(event);
            if quarantined {
                (event.deliveries, event.hold) = (routing.deliveries, routing.hold);
            }
            quarantined
        })
    }

    pub fn set_note(&mut self, name: &str, json: &[u8]) -> Result<()> {
        self.transaction.open_table(tables::NOTES)?.insert(name, json)?;
        Ok(())
    }

    pub fn handler(&mut self, name: &Name) -> Result<&mut HandlerRecord> {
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

    pub fn take_woken(&mut self) -> HashSet<Name> {
        std::mem::take(&mut self.woken)
    }

    /// Does nothing if retention has removed the event.
    pub(super) fn edit<T: Default>(
        &mut self,
        seq: Seq,
        change: impl FnOnce(&mut Event) -> T,
    ) -> Result<T> {
        let Some(mut event) = tables::event_if_kept(&self.events, seq)? else {
            return Ok(T::default());
        };
        let (deliveries, quarantined) = (event.deliveries.clone(), is_quarantined(&event));
        let key = tables::ordering_key(&event);
        let result = change(&mut event);
        event.keep_gone(&deliveries);
        self.put(seq, &event, &deliveries, key, quarantined)?;
        Ok(result)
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
        let key = tables::ordering_key(event);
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
                let record = self.handler(&delivery.handler)?;
                add(&mut record.pending);
                if pending.blocked_by.is_some() {
                    add(&mut record.blocked);
                }
            }
            State::Dead => add(&mut self.handler(&delivery.handler)?.dead),
            State::Done(_) | State::Skipped(_) | State::Dismissed => {}
        }
        Ok(())
    }
}

fn is_quarantined(event: &Event) -> bool {
    matches!(event.hold, Some(Hold::Quarantined(_)))
}
