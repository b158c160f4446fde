//! Compiled modules on disk, so that a restart compiles nothing.
//!
//! wasmtime's own cache evicts by age, and the oldest module may well be live. Here a module in use
//! holds a lock on its file, and only unlocked files are ever removed.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// Of modules that are not in use, kept for rollbacks. Python's are about 50 MiB each.
const MOST_SPARE_BYTES: u64 = 1 << 30;

pub struct Cache {
    folder: PathBuf,
    engine: Engine,
}

/// Keeps a compiled module in the cache for as long as it lives.
pub struct Pin(#[expect(dead_code, reason = "it is held for its lock")] File);

impl Cache {
    pub fn new(folder: PathBuf, engine: Engine) -> Self {
        Self { folder, engine }
    }

    /// Where the module's code is, or would be.
    pub fn path(&self, wasm: &[u8]) -> PathBuf {
        let mut compiler = Xxh3::new();
        self.engine.precompile_compatibility_hash().hash(&mut compiler);
        self.folder.join(format!(
            "{}-{:016x}",
            hex::encode(Sha256::digest(wasm)),
            compiler.digest()
        ))
    }

    /// None if it is missing or damaged.
    pub fn load(&self, path: &Path) -> Option<(Component, Pin)> {
        let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
        file.lock_shared().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        let (code, _) = (bytes.split_last_chunk())
            .filter(|(code, checksum)| xxh3_64(code).to_le_bytes() == **checksum)?;
        // SAFETY: the folder is private, and the checksum shows that these are the bytes of `store`.
        #[expect(unsafe_code)]
        let component = unsafe { Component::deserialize(&self.engine, code) };
        Some((component.ok()?, Pin(file)))
    }

    pub fn store(&self, path: &Path, component: &Component) -> anyhow::Result<Pin> {
        fs::create_dir_all(&self.folder)?;
        let code = component.serialize()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.as_file().lock_shared()?;
        file.write_all(&code)?;
        file.write_all(&xxh3_64(&code).to_le_bytes())?;
        let pin = Pin(file.persist(path)?);
        self.prune(MOST_SPARE_BYTES)?;
        Ok(pin)
    }

    /// Removes the unpinned files that were in use longest ago, until the rest fit in `room`.
    fn prune(&self, mut room: u64) -> io::Result<()> {
        let mut spare = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let Ok(file) = File::open(&path) else { continue };
            let facts = file.metadata()?;
            if file.try_lock().is_err() {
                // Nothing is pinned yet at the next start, so age has to tell then.
                file.set_modified(SystemTime::now())?;
            } else if facts.is_file() {
                spare.push((Reverse(facts.modified()?), facts.len(), path));
            }
        }
        spare.sort();
        for (_, bytes, path) in spare {
            match room.checked_sub(bytes) {
                Some(left) => room = left,
                None => fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn pruning_spares_the_oldest_module_while_it_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned(), Engine::default());
        let component = Component::new(&cache.engine, EMPTY_COMPONENT).unwrap();
        let (live, replaced) = (cache.path(b"live"), cache.path(b"replaced"));
        let _pin = cache.store(&live, &component).unwrap();
        drop(cache.store(&replaced, &component).unwrap());
        // A process that another test is forking may hold the lock for a moment.
        File::open(&replaced).unwrap().lock().unwrap();

        cache.prune(0).unwrap();
        assert!(!replaced.exists());
        assert!(cache.load(&live).is_some());
    }
}
