//! Taking bodies and records out of the tables. Their bytes stay in freed pages until a compaction.

use std::collections::{BTreeMap, HashSet};

use redb::ReadableTable;

use super::keys::keys_of;
use super::{Writer, tables};
use crate::event::{ERASED, Event, Gone, Moment, Seq};
use crate::inbox::{Lifetimes, Result};

impl Writer<'_> {
    /// Takes from these events whatever has outlived its time, and returns those that are left.
    pub fn prune(
        &mut self,
        seqs: &[Seq],
        lifetimes: &impl Lifetimes,
        now: Moment,
    ) -> Result<Vec<(Seq, Event)>> {
        let is_past = |end: Option<Moment>| end.is_some_and(|end| end <= now);
        let (mut events, mut requests) = (Vec::with_capacity(seqs.len()), BTreeMap::new());
        for &seq in seqs {
            let event = self.edit(seq, |event| {
                if is_past(lifetimes.of_body(event)) {
                    event.gone = Some(Gone::Expired(now));
                    requests.extend(event.contents().map(|content| (content.request, seq)));
                }
                Some(event.clone())
            })?;
            events.extend(event.map(|event| (seq, event)));
        }
        for (request, holder) in requests {
            self.release_request(request, holder)?;
        }
        let mut left = Vec::new();
        for (seq, event) in events {
            // While its batch is spared for another event's sake, an erasure must be able to find it.
            if is_past(lifetimes.of_record(&event)) && !self.has_bytes_of(&event)? {
                self.forget(seq, &event)?;
            } else {
                left.push((seq, event));
            }
        }
        Ok(left)
    }

    /// Erases events, and their parts of the batches that they came in. Their types stay, unless
    /// `unwanted`. Returns the checksums of all their copies.
    pub fn erase(
        &mut self,
        seqs: &[Seq],
        unwanted: impl Fn(&[u8]) -> bool,
    ) -> Result<HashSet<u64>> {
        let (now, mut requests, mut checksums) = (Moment::now(), BTreeMap::new(), HashSet::new());
        for &seq in seqs {
            // Its deliveries leave their queues first, while it has the ordering key to find them by.
            let ended = self.edit(seq, |event| {
                let fresh = !event.is_erased();
                if fresh {
                    (event.gone, event.hold) = (Some(Gone::Erased(now)), None);
                }
                fresh
            })?;
            if !ended {
                continue;
            }
            let mut event = tables::event(&self.events, seq)?;
            requests.extend(event.contents().map(|content| (content.request, seq)));
            checksums.extend(event.contents().map(|content| content.checksum));
            // It may have held up its ordering key.
            event.deliveries.iter().for_each(|delivery| self.wake(&delivery.handler));
            self.index.forget(seq, &event)?;
            event.erase(now);
            if unwanted(event.kind.as_bytes()) {
                ERASED.clone_into(&mut event.kind);
            }
            self.put(seq, &event, &[], None, false)?;
        }
        for (request, holder) in requests {
            self.cut_request(request, holder, &unwanted)?;
        }
        Ok(checksums)
    }

    pub fn redact(&mut self, seq: Seq, unwanted: impl Fn(&[u8]) -> bool) -> Result<bool> {
        self.edit(seq, |event| event.redact(|text| unwanted(text.as_bytes())))
    }

    fn has_bytes_of(&self, event: &Event) -> Result<bool> {
        for content in event.contents() {
            if self.requests.get((content.request, 0))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Only for an event that stands in no queue.
    fn forget(&mut self, seq: Seq, event: &Event) -> Result<()> {
        self.events.remove(seq)?;
        self.index.forget(seq, event)?;
        let keys: Vec<_> = keys_of(seq, event).collect();
        self.recent.lock().forget(&keys);
        for key in keys {
            self.keys.remove(key)?;
        }
        self.head.forgotten_until = self.head.forgotten_until.max(Some(event.received_at));
        Ok(())
    }
}
