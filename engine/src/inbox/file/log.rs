//! The log's files: numbered records, each synced before the next is begun.
//!
//! There are two halves, written over in turn, so that a sync changes no file's size or blocks. A half
//! is reused only once the tables hold all its records. What a crash leaves of a record fails its
//! checksum, and what an earlier lap leaves has a number that the tables have passed.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use redb::StorageBackend;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::inbox::Result;
use crate::{data_dir, faults};

/// It lets the tables fall behind by about 5,000 usual events, and bounds what a start must recover.
const HALF_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 8 << 20 };
const GROW_BY: u64 = HALF_BYTES / 32;
/// A checksum of all that follows it, the payload's length, and the record's number.
const HEADER: usize = 3 * size_of::<u64>();

pub struct Log {
    paths: [PathBuf; 2],
    /// The inbox's id. No sender knows it, so no body can pass for a record.
    seed: u64,
    /// The one being written comes first.
    halves: [Option<Half>; 2],
    latest: u64,
}

struct Half {
    disk: Box<dyn StorageBackend>,
    length: u64,
    used: u64,
    /// The number of its last record.
    latest: u64,
}

impl Log {
    /// The log beside an inbox's file, whose tables hold every record up to `stored`.
    pub fn beside(inbox: &Path, seed: u64, stored: u64) -> Self {
        let paths = ["log0", "log1"].map(|extension| inbox.with_extension(extension));
        Self { paths, seed, halves: [None, None], latest: stored }
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The payloads that an earlier run left in the files and not in the tables, oldest first.
    pub fn recover(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut records = Vec::new();
        for path in &self.paths {
            let Some(file) = if_found(File::open(path))? else { continue };
            let mut file = BufReader::new(file);
            while let Some((number, payload)) = self.read_record(&mut file)? {
                records.extend((number > self.latest).then_some((number, payload)));
            }
        }
        records.sort_unstable();
        self.latest = records.last().map_or(self.latest, |last| last.0);
        Ok(records.into_iter().map(|(_, payload)| payload).collect())
    }

    /// Syncs a record. False, with nothing written, if it would cover one that is after `stored`.
    pub fn append(&mut self, payload: &impl Serialize, stored: u64) -> Result<bool> {
        let record = self.record(payload);
        let length = record.len() as u64;
        if length > HALF_BYTES {
            return Ok(false);
        }
        if self.halves[0].as_ref().is_some_and(|half| half.used + length > HALF_BYTES) {
            match &mut self.halves[1] {
                Some(other) if other.latest > stored => return Ok(false),
                Some(other) => other.used = 0,
                None => {}
            }
            self.halves.reverse();
            self.paths.reverse();
        }
        let half = match &mut self.halves[0] {
            Some(half) => half,
            absent => absent.insert(Half::create(&self.paths[0])?),
        };
        half.write(&record)?;
        self.latest += 1;
        half.latest = self.latest;
        Ok(true)
    }

    /// Deletes the files, once the tables hold all their records. The next record makes new ones.
    pub fn discard(&mut self) -> Result<()> {
        self.halves = [None, None];
        for path in &self.paths {
            if if_found(fs::remove_file(path))?.is_some() {
                data_dir::sync_folder(&path.with_file_name("."))?;
            }
        }
        Ok(())
    }

    fn record(&self, payload: &impl Serialize) -> Vec<u8> {
        let mut record = Vec::with_capacity(32 << 10);
        record.resize(HEADER, 0);
        let mut record = postcard::to_extend(payload, record).expect("a Vec takes any length");
        let length = (record.len() - HEADER) as u64;
        record[8..HEADER]
            .copy_from_slice([length, self.latest + 1].map(u64::to_le_bytes).as_flattened());
        let checksum = xxh3_64_with_seed(&record[8..], self.seed);
        record[..8].copy_from_slice(&checksum.to_le_bytes());
        record
    }

    /// `None` where the whole records end.
    fn read_record(&self, file: &mut impl Read) -> io::Result<Option<(u64, Vec<u8>)>> {
        let mut record = Vec::new();
        file.take(HEADER as u64).read_to_end(&mut record)?;
        let &[checksum, length, number] = record.as_chunks().0 else { return Ok(None) };
        let [checksum, length, number] = [checksum, length, number].map(u64::from_le_bytes);
        file.take(length.min(HALF_BYTES)).read_to_end(&mut record)?;
        let is_whole = xxh3_64_with_seed(&record[8..], self.seed) == checksum;
        Ok(is_whole.then(|| (number, record.split_off(HEADER))))
    }
}

impl Half {
    fn create(path: &Path) -> Result<Self> {
        let disk = Box::new(faults::disk(data_dir::create_private(path)?));
        data_dir::sync_folder(&path.with_file_name("."))?;
        Ok(Self { disk, length: 0, used: 0, latest: 0 })
    }

    fn write(&mut self, record: &[u8]) -> Result<()> {
        let end = self.used + record.len() as u64;
        if end > self.length {
            // Zeros, and not a hole, whose filling would make each sync wait for the file system's journal.
            self.length = end.next_multiple_of(GROW_BY);
            self.disk.set_len(self.length)?;
            let zeros = usize::try_from(self.length - end).expect("it is under a half");
            self.disk.write(end, &vec![0; zeros])?;
        }
        self.disk.write(self.used, record)?;
        self.disk.sync_data()?;
        self.used = end;
        Ok(())
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inbox::encoding::encode;

    #[test]
    fn after_any_number_of_laps_exactly_the_records_that_the_tables_lack_come_back() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let inbox = folder.path().join("inbox.redb");
        let (mut log, mut payloads) = (Log::beside(&inbox, 7, 0), Vec::new());
        let (mut stored, mut refusals) = (0, 0);
        for _ in 0..400 {
            // With few sizes, an earlier lap's records often start where this lap's end.
            let payload = vec![random.u8(..); random.choice([103, 230, 742]).unwrap()];
            if log.append(&payload, stored as u64).unwrap() {
                payloads.push(encode(&payload));
            } else {
                refusals += 1;
            }
            if random.u8(..20) == 0 {
                stored = payloads.len();
            }
            let recovered = Log::beside(&inbox, 7, stored as u64).recover().unwrap();
            assert_eq!(recovered, payloads[stored..]);
        }
        assert!(refusals > 0 && payloads.len() > 100, "it must have filled up, and gone round");
        assert!(Log::beside(&inbox, 8, 0).recover().unwrap().is_empty(), "another inbox's");
    }

    #[test]
    fn a_torn_record_is_dropped_and_those_before_it_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let inbox = folder.path().join("inbox.redb");
        let mut log = Log::beside(&inbox, 7, 0);
        assert!(log.append(&"one", 0).unwrap() && log.append(&"two", 0).unwrap());
        let (whole, each) = (fs::read(&log.paths[0]).unwrap(), HEADER + encode(&"one").len());
        for at in each..2 * each {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x80;
            for torn in [&flipped, &whole[..at]] {
                fs::write(&log.paths[0], torn).unwrap();
                assert_eq!(Log::beside(&inbox, 7, 0).recover().unwrap(), [encode(&"one")]);
            }
        }
    }
}
