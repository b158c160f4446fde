//! The data folder: what is in it, who may read it, and how much room it has.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate};

const PRIVATE: u32 = 0o700;
const DEFAULT_RESERVE: u64 = 256 << 20;
/// Enough for what a start writes.
const SPARE_ROOM: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct DataDir(pub PathBuf);

/// Shuts out other engines until it is dropped, or the process dies.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub free: u64,
    /// What intake leaves untouched, so that outcomes can still be written.
    pub reserve: u64,
}

impl Space {
    pub fn fits(self, bytes: u64) -> bool {
        self.free >= self.reserve.saturating_add(bytes)
    }

    pub fn require(self, bytes: u64, purpose: &str) -> anyhow::Result<()> {
        let missing = self.reserve.saturating_add(bytes).saturating_sub(self.free);
        let [bytes, free, reserve, more] = [bytes, self.free, self.reserve, missing].map(ByteSize);
        ensure!(
            missing == 0,
            "the disk has no room for {purpose}: it has {free} free, and needs {bytes} above a \
             reserve of {reserve}; free {more} more"
        );
        Ok(())
    }
}

impl DataDir {
    pub fn inbox(&self) -> PathBuf {
        self.0.join("inbox.redb")
    }

    pub fn admin_token(&self) -> PathBuf {
        self.0.join("admin-token")
    }

    pub fn read_only_token(&self) -> PathBuf {
        self.0.join("read-only-token")
    }

    /// Where a running engine says which addresses it listens on.
    pub fn addresses(&self) -> PathBuf {
        self.0.join("addresses.json")
    }

    /// Where `dev` says how to reach its private Postgres.
    pub fn private_database_url(&self) -> PathBuf {
        self.0.join("database-url")
    }

    pub fn compiled_modules(&self) -> PathBuf {
        self.0.join("compiled")
    }

    /// Creates the folder if need be, makes it private, and takes it for this process.
    pub fn lock(&self) -> anyhow::Result<Lock> {
        let path = self.0.display();
        let open = || {
            self.use_spare_room();
            DirBuilder::new().recursive(true).mode(PRIVATE).create(&self.0)?;
            fs::set_permissions(&self.0, Permissions::from_mode(PRIVATE))?;
            sync_folder(&self.0.join(".."))?;
            File::create(self.0.join("lock"))
        };
        let file = open().with_context(|| {
            format!(
                "cannot use the data folder {path}; make this user its owner, or change `data_dir`"
            )
        })?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file)),
            Err(TryLockError::WouldBlock) => bail!(
                "another hookmoor is already using {path}; stop it, or give this one its own `data_dir`"
            ),
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {path}")),
        }
    }

    /// Sets a little of the disk aside, so that the engine can start once something has filled it.
    pub fn keep_spare_room(&self) {
        if !self.spare_room().exists() && self.has_free(2 * SPARE_ROOM) {
            // Where a file system cannot do it, the empty file keeps this from asking again.
            let _ = create_private(&self.spare_room())
                .map(|file| fallocate(file, FallocateFlags::empty(), 0, SPARE_ROOM));
        }
    }

    fn use_spare_room(&self) {
        if !self.has_free(SPARE_ROOM) {
            let _ = fs::remove_file(self.spare_room());
        }
    }

    fn spare_room(&self) -> PathBuf {
        self.0.join("spare-room")
    }

    fn has_free(&self, bytes: u64) -> bool {
        self.space(Some(0)).is_ok_and(|space| space.fits(bytes))
    }

    pub fn space(&self, reserve: Option<u64>) -> io::Result<Space> {
        let disk = rustix::fs::statvfs(&self.0)?;
        let tenth = disk.f_blocks * disk.f_frsize / 10;
        Ok(Space {
            free: disk.f_bavail * disk.f_frsize,
            reserve: reserve.unwrap_or(DEFAULT_RESERVE.min(tenth)),
        })
    }
}

/// An empty file, readable by its owner alone.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Replaces a file whole, readable by its owner alone.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A new file survives a power cut only once its folder is synced too.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}

/// 256 random bits, in hex.
pub fn random_token() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
