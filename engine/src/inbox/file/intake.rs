//! The short way to a sender's answer: one sync of the log, while the tables catch up in large commits.
//!
//! A commit to the tables writes dozens of scattered pages and syncs twice, however little it holds.
//! A new event and a duplicate get the same answer, so neither has to wait for one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use redb::Database;

use super::log::Log;
use super::{Reader, Store, Unsound, Writer};
use crate::event::Event;
use crate::inbox::encoding::decode;
use crate::inbox::keys::in_source;
use crate::inbox::{Admitted, Arrival, InboxError, Result, rules};

/// A batch of small events can take little of the log, and much memory.
const MOST_EVENTS_WAITING: usize = 8_192;

/// What is to be done once a commit is durable. If it never is, this is dropped.
pub type Then = Box<dyn FnOnce() + Send>;

/// Arrivals that came together, and whom to tell what became of them.
pub struct Parcel {
    pub arrivals: Vec<Arrival>,
    pub admitted: Admitted,
}

impl Parcel {
    pub fn bytes(&self) -> usize {
        self.arrivals.iter().map(|arrival| arrival.request.0.len()).sum()
    }

    pub fn accept(self, writer: &mut Writer) -> Result<Then> {
        let admissions = self.arrivals.into_iter().map(|arrival| rules::accept(writer, arrival));
        let admissions = admissions.collect::<Result<_>>()?;
        Ok(Box::new(|| (self.admitted)(admissions)))
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.arrivals.iter().flat_map(|arrival| &arrival.events)
    }
}

#[derive(Default)]
pub struct Intake {
    /// `None` while the store is closed. It is taken after `writing`, and before `database`.
    log: Mutex<Option<Log>>,
    waiting: Mutex<Waiting>,
    /// The latest record that the tables have.
    stored: AtomicU64,
    /// While the log is being cleared, it takes nothing.
    clearing: AtomicBool,
    never_erased: AtomicBool,
}

/// What the log has and no commit has taken yet.
#[derive(Default)]
struct Waiting {
    parcels: Vec<Parcel>,
    events: usize,
    /// The number of the log's latest record.
    latest: u64,
}

pub enum Logged {
    /// `first` if nothing else was waiting for the tables, so that their writer must be told.
    Yes { first: bool },
    /// They must go straight to the tables.
    No(Vec<Parcel>),
}

impl Store {
    /// Makes parcels durable in the log, if it can take them.
    pub(super) fn log(&self, parcels: Vec<Parcel>) -> Result<Logged> {
        let intake = &self.intake;
        let mut log = intake.log.lock();
        let log = log.as_mut().filter(|_| self.is_open()).ok_or(InboxError::Closed)?;
        let events = parcels.iter().flat_map(Parcel::events).count();
        if self.events_waiting() + events > MOST_EVENTS_WAITING
            || intake.clearing.load(Ordering::Acquire)
            || self.has_erased_among(&parcels)
        {
            return Ok(Logged::No(parcels));
        }
        let unsound_unless_synced = Unsound(&self.sound);
        let record: Vec<&Arrival> = parcels.iter().flat_map(|parcel| &parcel.arrivals).collect();
        let appended = log.append(&record, intake.stored.load(Ordering::Acquire))?;
        std::mem::forget(unsound_unless_synced);
        if !appended {
            return Ok(Logged::No(parcels));
        }
        let mut waiting = intake.waiting.lock();
        let first = waiting.parcels.is_empty();
        waiting.parcels.extend(parcels);
        (waiting.events, waiting.latest) = (waiting.events + events, log.latest());
        Ok(Logged::Yes { first })
    }

    /// Whether a sender has been answered for something that a read would miss.
    pub(super) fn is_behind(&self) -> bool {
        self.intake.waiting.lock().latest > self.intake.stored.load(Ordering::Acquire)
    }

    pub(super) fn events_waiting(&self) -> usize {
        self.intake.waiting.lock().events
    }

    /// Leaves no file with what the log has held. Meanwhile senders wait for the tables.
    pub(super) fn clear_log(&self) -> Result<()> {
        let mut log = self.intake.log.lock();
        self.intake.clearing.store(true, Ordering::Release);
        let caught_up = parking_lot::MutexGuard::unlocked(&mut log, || self.write(|_| Ok(())));
        self.intake.clearing.store(false, Ordering::Release);
        caught_up?;
        log.as_mut().ok_or(InboxError::Closed)?.discard()
    }

    /// A copy of an erased event must never touch a file. When in doubt, it may be one.
    fn has_erased_among(&self, parcels: &[Parcel]) -> bool {
        if self.intake.never_erased.load(Ordering::Acquire) {
            return false;
        }
        let keys = (parcels.iter().flat_map(Parcel::events))
            .flat_map(|event| event.dedup_keys().map(|key| in_source(key, &event.source)));
        let holders = self.holders_of(keys.collect());
        holders.map_or(true, |holders| holders.iter().any(|(_, event)| event.is_erased()))
    }

    /// Brings the tables up to the log, and starts a new one. `hold` has shut the old one.
    pub(super) fn recover_log(&self, database: &Database) -> Result<Log> {
        let head = Reader::new(database)?.head()?;
        let mut log = Log::beside(&self.path, head.id, head.logged);
        let parcel = |record: Vec<u8>| {
            Ok(Parcel { arrivals: decode("log", &record)?, admitted: Box::new(drop) })
        };
        let parcels = log.recover()?.into_iter().map(parcel).collect::<Result<_>>()?;
        *self.intake.waiting.lock() = Waiting { parcels, events: 0, latest: log.latest() };
        self.intake.committing(head.never_erased);
        self.intake.committed(head.logged);
        if self.is_behind() {
            self.commit(database, None, |_| Ok(()))?;
        }
        log.discard().map(|()| log)
    }
}

impl Intake {
    /// Shuts the log, until the guard is given another.
    pub fn hold(&self) -> parking_lot::MutexGuard<'_, Option<Log>> {
        let mut log = self.log.lock();
        *log = None;
        log
    }

    /// Shuts the log for good. Unless the tables have all of it, it stays for the next start.
    pub fn close(&self) -> Result<()> {
        let log = self.log.lock().take();
        let stored = self.stored.load(Ordering::Acquire);
        log.filter(|log| log.latest() == stored).map_or(Ok(()), |mut log| log.discard())
    }

    /// Every commit starts with this, so no change overtakes an event that has been acknowledged.
    pub fn catch_up(&self, writer: &mut Writer) -> Result<Vec<Then>> {
        let mut waiting = self.waiting.lock();
        let parcels = std::mem::take(&mut waiting.parcels);
        (waiting.events, writer.head.logged) = (0, waiting.latest);
        drop(waiting);
        parcels.into_iter().map(|parcel| parcel.accept(writer)).collect()
    }

    pub fn committing(&self, never_erased: bool) {
        self.never_erased.store(never_erased, Ordering::Release);
    }

    pub fn committed(&self, logged: u64) {
        self.stored.store(logged, Ordering::Release);
    }
}
