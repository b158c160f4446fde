//! A disk that fails, or that loses power when the process is killed.
//!
//! Under `power-loss`, a write stays in memory until the next sync, but for a few of its sectors,
//! which reach the file at once. So a kill drops some unsynced writes, and tears others.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::switches::{is_on, number};

const SECTOR: usize = 512;
/// Under `broken-sync`, only one sync in this many does anything.
const HONEST_SYNCS: u64 = 200;

/// Outlives a reopen, so that `fail-operation` strikes once.
static OPERATIONS: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub struct Disk {
    file: File,
    volatile: bool,
    lies: bool,
    failing_operation: Option<u64>,
    syncs: AtomicU64,
    /// By offset.
    unsynced: Mutex<BTreeMap<u64, [u8; SECTOR]>>,
}

pub fn disk(file: File) -> Disk {
    Disk {
        file,
        volatile: is_on("power-loss"),
        lies: is_on("broken-sync"),
        failing_operation: number("fail-operation"),
        syncs: AtomicU64::new(0),
        unsynced: Mutex::default(),
    }
}

impl Disk {
    fn operate(&self) -> io::Result<()> {
        let this = OPERATIONS.fetch_add(1, Ordering::Relaxed) + 1;
        if self.failing_operation == Some(this) || is_on("disk-full") {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }
}

/// Each sector that some bytes touch: its offset, their place in it, and its place in them.
fn sectors(
    offset: u64,
    length: usize,
) -> impl Iterator<Item = (u64, std::ops::Range<usize>, std::ops::Range<usize>)> {
    let skip = usize::try_from(offset % SECTOR as u64).expect("it is under a sector");
    (0..skip + length).step_by(SECTOR).map(move |start| {
        let (from, to) = (start.max(skip), (start + SECTOR).min(skip + length));
        (offset - skip as u64 + start as u64, from - start..to - start, from - skip..to - skip)
    })
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let unsynced = self.volatile.then(|| self.unsynced.lock());
        self.file.read_exact_at(out, offset)?;
        let Some(unsynced) = unsynced else {
            return Ok(());
        };
        for (at, in_sector, in_out) in sectors(offset, out.len()) {
            if let Some(sector) = unsynced.get(&at) {
                out[in_out].copy_from_slice(&sector[in_sector]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.operate()?;
        self.unsynced.lock().split_off(&length);
        Ok(self.file.set_len(length)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.operate()?;
        if !self.volatile {
            return Ok(self.file.write_all_at(data, offset)?);
        }
        let mut unsynced = self.unsynced.lock();
        for (at, in_sector, in_data) in sectors(offset, data.len()) {
            let mut sector = unsynced.get(&at).copied().unwrap_or([0; SECTOR]);
            if in_sector.len() < SECTOR && !unsynced.contains_key(&at) {
                self.file.read_exact_at(&mut sector, at)?;
            }
            sector[in_sector].copy_from_slice(&data[in_data]);
            unsynced.insert(at, sector);
            if !self.lies && fastrand::u8(..8) == 0 {
                self.file.write_all_at(&sector, at)?;
            }
        }
        Ok(())
    }

    /// Even one that lies gets round to its writes while the power is on, or no inbox could be made.
    fn close(&self) -> Result<(), BackendError> {
        self.syncs.store(0, Ordering::Relaxed);
        if self.lies { self.sync_data() } else { Ok(()) }
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.operate()?;
        if !self.volatile {
            return Ok(self.file.sync_data()?);
        }
        if self.lies && !self.syncs.fetch_add(1, Ordering::Relaxed).is_multiple_of(HONEST_SYNCS) {
            return Ok(());
        }
        let mut unsynced = self.unsynced.lock();
        let mut sectors: Vec<_> = std::mem::take(&mut *unsynced).into_iter().collect();
        // The power can fail in mid-sync too, and a disk keeps no order.
        fastrand::shuffle(&mut sectors);
        sectors.iter().try_for_each(|(at, sector)| Ok(self.file.write_all_at(sector, *at)?))
    }
}
