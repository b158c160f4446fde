//! The integrity check: every record decodes, every body is the one that arrived, and the keys,
//! queues and counts say what the events imply. It reads a page at a time.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;

use redb::{ReadOnlyTable, ReadableDatabase, ReadableTable, ReadableTableMetadata};

use super::tables::{self, FORMAT};
use super::{CACHE_BYTES, Reader};
use crate::event::{Request, Seq, Version};
use crate::inbox::encoding::decode_event;
use crate::inbox::integrity::{Check, Findings, Stage};
use crate::inbox::keys::{Key, keys_of};
use crate::inbox::queues::{Place, Queue, places_of};
use crate::inbox::{InboxError, PAGE, Result};

/// Of bodies in one read.
const PAGE_BYTES: usize = 8 << 20;

impl Check {
    /// Checks a store that no engine has open, and its pages' checksums too. It writes nothing.
    pub fn of_file(path: &Path, mut watch: impl FnMut(&Self)) -> Result<Findings> {
        let database = redb::Builder::new()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .open_read_only(path)?;
        let found = tables::format(&database.begin_read()?)?;
        if found > FORMAT {
            return Err(InboxError::NewerFormat { path: path.into(), found, known: FORMAT });
        }
        let mut check = Self::new();
        while check.step(&Reader::new(&database)?)? {
            watch(&check);
        }
        Ok(check.findings)
    }

    /// False once there is no more to check.
    pub(in crate::inbox) fn step(&mut self, reader: &Reader) -> Result<bool> {
        let keys = reader.transaction.open_table(tables::KEYS)?;
        self.total = reader.events.len()? + keys.len()?;
        self.stage = match self.stage {
            Stage::Events(from) => self.events(reader, &keys, from)?,
            Stage::Keys(after) => self.keys(reader, &keys, after)?,
            Stage::Queues(after) => self.queues(reader, after)?,
            Stage::Counts => return self.counts(reader).map(|()| false),
        };
        Ok(true)
    }

    fn events(
        &mut self,
        reader: &Reader,
        keys: &ReadOnlyTable<Key, Seq>,
        from: Seq,
    ) -> Result<Stage> {
        let indexed_below = reader.head()?.indexed_below;
        // An older format has fewer queues, and gains the rest when an engine opens it.
        let has_all_queues = tables::format(&reader.transaction)? == FORMAT;
        let (mut loaded, mut bytes) = (None::<(u64, Option<Request>)>, 0);
        for (count, entry) in reader.events.range(from..)?.enumerate() {
            let (seq, record) = entry?;
            let seq = seq.value();
            if count == PAGE || bytes > PAGE_BYTES {
                return Ok(Stage::Events(seq));
            }
            self.done += 1;
            self.findings.events += 1;
            let Ok(event) = decode_event(record.value()) else {
                self.findings.add(format!("record {seq} cannot be read"));
                continue;
            };
            for content in event.contents().filter(|_| event.gone.is_none()) {
                let (_, request) = match &mut loaded {
                    Some(last) if last.0 == content.request => last,
                    _ => {
                        let request =
                            Request::unpack(&tables::blob(&reader.requests, content.request)?);
                        bytes += request.as_ref().map_or(0, Request::size);
                        loaded.insert((content.request, request))
                    }
                };
                self.findings.compare(&event, content, request.as_ref());
            }
            for key in keys_of(seq, &event).filter(|_| seq < indexed_below) {
                if keys.get(key)?.map(|holder| holder.value()) != Some(seq) {
                    self.findings.blame(&event, Findings::UNKEYED);
                }
            }
            for place in places_of(seq, &event).filter(|_| has_all_queues) {
                if reader.queues.get(place)?.is_none() {
                    self.findings.blame(&event, Findings::UNQUEUED);
                }
            }
        }
        Ok(Stage::Keys(Bound::Unbounded))
    }

    fn keys(
        &mut self,
        reader: &Reader,
        keys: &ReadOnlyTable<Key, Seq>,
        after: Bound<Key>,
    ) -> Result<Stage> {
        let mut next = Stage::Queues(Bound::Unbounded);
        for entry in keys.range((after, Bound::Unbounded))?.take(PAGE) {
            let (key, seq) = entry?;
            if reader.events.get(seq.value())?.is_none() {
                self.findings
                    .add(format!("a key leads to record {}, which is missing", seq.value()));
            }
            self.done += 1;
            next = Stage::Keys(Bound::Excluded(key.value()));
        }
        Ok(next)
    }

    fn queues(&mut self, reader: &Reader, after: Bound<Place>) -> Result<Stage> {
        let mut next = Stage::Counts;
        for entry in reader.queues.range((after, Bound::Unbounded))?.take(PAGE) {
            let place @ (.., seq) = entry?.0.value();
            if !reader.event(seq).is_ok_and(|event| places_of(seq, &event).any(|it| it == place)) {
                self.findings
                    .add(format!("a queue holds record {seq}, which does not belong there"));
            }
            next = Stage::Queues(Bound::Excluded(place));
        }
        Ok(next)
    }

    /// These need one snapshot, but read only the queues.
    fn counts(&mut self, reader: &Reader) -> Result<()> {
        let length = |queue: Queue, owner: &str| -> Result<u64> {
            Ok(reader.queues.range(queue.from(owner, 0, 0))?.count() as u64)
        };
        let quarantined = (reader.head()?.quarantined, length(Queue::Quarantined, "")?);
        let mut counts = BTreeMap::from([("quarantined events".to_owned(), quarantined)]);
        for (name, record) in reader.handlers()? {
            let pending = length(Queue::Arrivals, &name)? + length(Queue::Delayed, &name)?;
            counts.insert(format!("pending deliveries of {name}"), (record.pending, pending));
            counts.insert(
                format!("dead deliveries of {name}"),
                (record.dead, length(Queue::Dead, &name)?),
            );
            for deploy in &record.deploys {
                if Version::of(&reader.module(deploy.version)?) != deploy.version {
                    self.findings.add(format!("version {} of {name} is damaged", deploy.version));
                }
            }
        }
        for (what, (counted, queued)) in counts.into_iter().filter(|(_, (a, b))| a != b) {
            self.findings.add(format!("{what} are counted as {counted}, but {queued} are queued"));
        }
        Ok(())
    }
}
