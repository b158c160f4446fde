//! The inbox's redb file: opening it, and its transactions.

mod claim;
mod copy;
#[cfg(test)]
mod copy_tests;
mod draft;
mod excerpt;
mod index;
mod intake;
mod journal;
mod keys;
mod leases;
mod local;
mod log;
mod log_actor;
mod migrate;
mod read;
mod records;
mod rows;
mod search;
mod store_actor;
mod tables;
#[cfg(test)]
mod tests;
mod verify;
mod write;

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use redb::{Database, ReadableDatabase};

pub use copy::{Copying, Step, room_for_copy};
pub use draft::Draft;
use intake::Intake;
use journal::{Journal, WriteTransaction};
use keys::RecentKeys;
pub use leases::Leases;
pub use local::Local;
use read::Reader;
use tables::FORMAT;
use write::Writer;

use super::{InboxError, Result, Signals};
use crate::{data_dir, faults};

/// The kernel's page cache does the rest.
const CACHE_BYTES: usize = 8 << 20;
/// Changed keys that may wait for a copy. One that falls further behind is given up.
const LONGEST_JOURNAL: usize = 2_000_000;

struct Store {
    path: PathBuf,
    id: u64,
    /// Held through each commit, and taken before `database`. It has a journal while a copy runs.
    writing: Mutex<Option<RefCell<Journal>>>,
    database: RwLock<Option<Database>>,
    recent: Mutex<RecentKeys>,
    intake: Intake,
    signals: Arc<Signals>,
    /// False once a write has failed or panicked, since `recent` may then be ahead of the disk.
    sound: AtomicBool,
    closed: AtomicBool,
}

impl Store {
    pub fn open(path: PathBuf, signals: Arc<Signals>) -> Result<Self> {
        let mut store = Self {
            path,
            id: 0,
            writing: Mutex::default(),
            database: RwLock::default(),
            recent: Mutex::default(),
            intake: Intake::default(),
            signals,
            sound: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        };
        // Where the name is a link, a compaction must replace the file and not the link.
        store.path = store.path.canonicalize().unwrap_or(store.path);
        if store.draft_path().exists() {
            std::fs::remove_file(store.draft_path())?;
        }
        if !store.path.exists() {
            let draft = Draft::create(store.draft_path())?;
            draft.start_afresh()?;
            draft.keep_as(&store.path)?;
        }
        store.reopen()?;
        store.id = store.read(|reader| Ok(reader.head()?.id))?;
        Ok(store)
    }

    pub fn reopen(&self) -> Result<()> {
        let mut writing = self.writing.lock();
        let mut log = self.intake.hold();
        let mut slot = self.database.write();
        if self.closed.load(Ordering::Acquire) {
            return Err(InboxError::Closed);
        }
        (*writing, *slot) = (None, None);
        self.sync_folder()?;
        let database = open_with(File::options().read(true).write(true).open(&self.path)?)?;
        let found = tables::format(&database.begin_read()?)?;
        if found > FORMAT {
            return Err(InboxError::NewerFormat { path: self.path.clone(), found, known: FORMAT });
        }
        if found < FORMAT {
            migrate::from_format_1(&database)?;
        }
        *self.recent.lock() = RecentKeys::recover(&Reader::new(&database)?)?;
        *log = Some(self.recover_log(&database)?);
        *slot = Some(database);
        self.sound.store(true, Ordering::Release);
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        self.closed.store(true, Ordering::Release);
        self.sound.store(false, Ordering::Release);
        self.intake.close()?;
        Ok(self.database.write().take().map_or(Ok(()), Database::close)?)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn is_open(&self) -> bool {
        self.sound.load(Ordering::Acquire)
    }

    /// What the file takes on disk. It grows in leaps, but a hole takes no room until it is written.
    pub fn file_bytes(&self) -> Result<u64> {
        let file = std::fs::metadata(&self.path)?;
        Ok(file.len().min(file.blocks() * 512))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.with_database(|database| read(&Reader::new(database)?))
    }

    /// Makes `change` durable, or leaves the store to be reopened.
    pub fn write<T>(&self, change: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let mut writing = self.writing.lock();
        // After a failed commit, only a reopen finds what that took from the log.
        if !self.is_open() {
            return Err(InboxError::Closed);
        }
        writing.take_if(|journal| journal.get_mut().length > LONGEST_JOURNAL);
        let unsound_unless_committed = Unsound(&self.sound);
        let result =
            self.with_database(|database| self.commit(database, writing.as_ref(), change))?;
        std::mem::forget(unsound_unless_committed);
        Ok(result)
    }

    fn commit<T>(
        &self,
        database: &Database,
        journal: Option<&RefCell<Journal>>,
        change: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let transaction = WriteTransaction::begin(database, journal)?;
        let mut writer = Writer::new(&transaction, &self.recent)?;
        let admitted = self.intake.catch_up(&mut writer)?;
        let result = change(&mut writer)?;
        let (woken, logged) = (writer.take_woken(), writer.head.logged);
        self.intake.committing(writer.head.never_erased);
        let indexed = writer.finish()?;
        transaction.commit()?;
        self.signals.wake(woken);
        self.recent.lock().forget(&indexed);
        for tell in admitted {
            tell();
        }
        self.intake.committed(logged);
        Ok(result)
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_extension("new")
    }

    fn sync_folder(&self) -> Result<()> {
        Ok(data_dir::sync_folder(&self.path.with_file_name("."))?)
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        work(self.database.read().as_ref().ok_or(InboxError::Closed)?)
    }
}

fn open_with(file: File) -> Result<Database> {
    Ok(redb::Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(faults::disk(file))?)
}

struct Unsound<'a>(&'a AtomicBool);

impl Drop for Unsound<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

macro_rules! storage_errors {
    ($($error:ty),+) => {$(
        impl From<$error> for InboxError {
            fn from(error: $error) -> Self {
                Self::Storage(Box::new(error.into()))
            }
        }
    )+};
}

storage_errors!(
    std::io::Error,
    redb::BackendError,
    redb::CommitError,
    redb::CursorError,
    redb::DatabaseError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);
