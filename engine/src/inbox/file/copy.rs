//! Copying the live rows while intake goes on, which is what backup, compaction and erasure all do.
//!
//! Each step reads one short snapshot: the rows that have changed behind the copy, and the next few
//! ahead of it. So after any step, what has been copied is exactly that snapshot's, as far as it
//! reaches. Only one copy runs at a time.

use std::cell::RefCell;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redb::{ReadTransaction, ReadableDatabase};
use serde::{Deserialize, Serialize};

use super::draft::{Draft, free_slowly};
use super::journal::Journal;
use super::rows::{Reach, Rows};
use super::tables::{self, ALL, FORMAT};
use super::{Store, Unsound};
use crate::faults;
use crate::inbox::{InboxError, Result};

/// Each step is synced. With more than this unsynced, the inbox's own syncs would wait behind it.
const STEP_BYTES: usize = if cfg!(test) { 256 } else { 2 << 20 };
/// How long the swap first lets intake wait, for its last step and for readers to finish. Each try
/// that fails adds as much again.
const PATIENCE: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub(super) format: u32,
    /// For each of [`ALL`].
    pub(super) tables: Vec<Rows>,
    /// The live bytes that have been copied, and that there are.
    pub done: u64,
    pub total: u64,
    /// The most that the finished file should take.
    pub room: u64,
    /// With this step, the copy is whole.
    pub is_last: bool,
}

pub struct Copying {
    store: Arc<Store>,
    reach: Vec<Reach>,
    done: u64,
}

impl Copying {
    /// So the copy has all that was acknowledged, and the log nothing that was erased.
    pub(super) fn begin(store: Arc<Store>) -> Result<Self> {
        store.clear_log()?;
        *store.writing.lock() = Some(RefCell::default());
        Ok(Self { store, reach: vec![Reach::Nothing; ALL.len()], done: 0 })
    }

    pub fn step(&mut self) -> Result<Step> {
        let store = self.store.clone();
        let writing = store.writing.lock();
        store.with_database(|database| {
            let (journal, snapshot) =
                (store.take_journal(writing.as_ref())?, database.begin_read()?);
            drop(writing);
            self.read(&snapshot, journal)
        })
    }

    /// An empty file beside the inbox, to take its place.
    pub fn draft(&self) -> Result<Draft> {
        Draft::create(self.store.draft_path())
    }

    /// Makes a whole copy the inbox, and frees the old file. Intake waits for one small step.
    pub fn swap_in(mut self, draft: Draft) -> Result<()> {
        let (store, mut patience) = (self.store.clone(), Duration::ZERO);
        let old_file = File::options().write(true).open(&store.path)?;
        let (writing, mut slot) = loop {
            patience += PATIENCE;
            let started = Instant::now();
            draft.apply(&self.step()?)?;
            if started.elapsed() < patience {
                let writing = store.writing.lock();
                if let Some(slot) = store.database.try_write_for(patience) {
                    break (writing, slot);
                }
            }
        };
        let snapshot = slot.as_ref().ok_or(InboxError::Closed)?.begin_read()?;
        draft.apply(&self.read(&snapshot, store.take_journal(writing.as_ref())?)?)?;
        drop(snapshot);
        faults::point("before-swap");
        let old = slot.replace(draft.rename(&store.path)?);
        // Until the folder is synced, a power cut could bring back the old file without later events.
        let unsound_unless_synced = Unsound(&store.sound);
        store.sync_folder()?;
        std::mem::forget(unsound_unless_synced);
        drop((slot, writing));

        faults::point("after-swap");
        drop(old);
        free_slowly(&old_file);
        Ok(())
    }

    fn read(&mut self, snapshot: &ReadTransaction, mut journal: Journal) -> Result<Step> {
        let (mut budget, mut tables) = (STEP_BYTES, Vec::new());
        for (table, reach) in ALL.iter().zip(&mut self.reach) {
            let changed = journal.keys.remove(table.table_name()).unwrap_or_default();
            tables.push(table.read(snapshot, changed, reach, &mut budget)?);
        }
        self.done += (STEP_BYTES - budget) as u64;
        let total = tables::head(&snapshot.open_table(tables::META)?)?.live_bytes;
        Ok(Step {
            format: FORMAT,
            tables,
            done: self.done.min(total),
            total,
            room: room_for_copy(total, self.store.file_bytes()?),
            is_last: self.reach.iter().all(|reach| *reach == Reach::All),
        })
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        *self.store.writing.lock() = None;
    }
}

impl Store {
    /// A commit that failed may have reached the disk or not, so no copy outlives one.
    fn take_journal(&self, journal: Option<&RefCell<Journal>>) -> Result<Journal> {
        journal.filter(|_| self.is_open()).map(RefCell::take).ok_or(InboxError::CopyLost)
    }
}

/// At worst a row leaves half of its page empty, and a copy is packed no worse than its original.
pub fn room_for_copy(live_bytes: u64, file_bytes: u64) -> u64 {
    file_bytes.min(2 * live_bytes)
}
