//! A store that is being built under a name of its own, since redb cannot open one that a crash cut
//! short. Dropping it removes it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use redb::Database;

use super::copy::Step;
use super::journal::WriteTransaction;
use super::open_with;
use super::tables::{self, ALL, FORMAT, Head};
use crate::data_dir;
use crate::inbox::{InboxError, Result};

/// Freeing gigabytes at once holds up every sync on the same file system.
const FREED_AT_ONCE: u64 = 16 << 20;

pub struct Draft {
    database: Database,
    name: Name,
}

/// Whatever has this name in the end is not wanted.
struct Name(PathBuf);

impl Draft {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = data_dir::create_private(&path)?;
        let name = Name(path);
        Ok(Self { database: open_with(file)?, name })
    }

    /// Makes it a new inbox, and no copy.
    pub(super) fn start_afresh(&self) -> Result<()> {
        let transaction = WriteTransaction::begin(&self.database, None)?;
        let head = Head { id: fastrand::u64(..), never_erased: true, ..Head::default() };
        tables::create(&transaction, &head)?;
        Ok(transaction.commit()?)
    }

    pub fn apply(&self, step: &Step) -> Result<()> {
        if step.format != FORMAT {
            return Err(InboxError::OtherVersion);
        }
        let mut transaction = self.database.begin_write()?;
        transaction.set_quick_repair(step.is_last);
        for (table, rows) in ALL.iter().zip(&step.tables) {
            table.write(&transaction, rows)?;
        }
        Ok(transaction.commit()?)
    }

    /// Closes it, and gives it its real name for good.
    pub fn keep_as(self, path: &Path) -> Result<()> {
        self.database.close()?;
        fs::rename(&self.name.0, path)?;
        Ok(data_dir::sync_folder(&path.with_file_name("."))?)
    }

    pub(super) fn rename(self, path: &Path) -> Result<Database> {
        fs::rename(&self.name.0, path)?;
        Ok(self.database)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        if let Ok(file) = File::options().write(true).open(&self.0)
            && fs::remove_file(&self.0).is_ok()
        {
            free_slowly(&file);
        }
    }
}

/// Shrinks a file that has no name left. Closing it frees whatever this does not.
pub(super) fn free_slowly(file: &File) {
    let nameless = file.metadata().ok().filter(|file| file.nlink() == 0);
    let mut length = nameless.map_or(0, |file| file.len());
    while length > FREED_AT_ONCE {
        let started = Instant::now();
        length -= FREED_AT_ONCE;
        if file.set_len(length).and_then(|()| file.sync_data()).is_err() {
            return;
        }
        std::thread::sleep(started.elapsed());
    }
}
