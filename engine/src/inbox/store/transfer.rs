//! Events in bulk, together with their requests: out for a scan or an export, and in from an import.

use std::collections::hash_map::Entry;
use std::ops::Range;

use super::{Reader, Writer, tables};
use crate::event::{Content, Event, PackedRequest, Seq};
use crate::inbox::{Bundle, Excerpt, PAGE, Result};

/// Of packed requests in one read.
const EXCERPT_BYTES: usize = 2 << 20;

impl Reader {
    pub fn excerpt(
        &self,
        seqs: Range<Seq>,
        wants: impl Fn(&Event, &Content) -> bool,
    ) -> Result<Excerpt> {
        let (mut excerpt, mut bytes) = (Excerpt::default(), 0);
        for found in self.events_from(seqs.start)? {
            let (seq, event) = found?;
            if seq >= seqs.end {
                break;
            }
            let wanted = || event.contents().filter(|content| wants(&event, content));
            let is_full = bytes > EXCERPT_BYTES
                && wanted().any(|content| !excerpt.requests.contains_key(&content.request));
            if is_full || excerpt.events.len() == PAGE {
                excerpt.next = Some(seq);
                break;
            }
            for content in wanted() {
                if let Entry::Vacant(slot) = excerpt.requests.entry(content.request) {
                    let packed = tables::blob(&self.requests, content.request)?;
                    bytes += packed.len();
                    slot.insert(PackedRequest(packed));
                }
            }
            excerpt.events.push((seq, event));
        }
        Ok(excerpt)
    }
}

impl Writer<'_> {
    /// Adds the events whose keys are new, as they are, and returns how many.
    pub fn import(&mut self, Bundle { requests, events }: Bundle) -> Result<u64> {
        let (first, mut added) = (self.head.next_request, 0);
        let mut holders = vec![(Vec::new(), false); requests.len()];
        for (mut event, places) in events {
            let mut stored = None;
            for key in event.dedup_keys() {
                stored = stored.or(self.holder_of(key, &event.source)?);
            }
            if let Some(seq) = stored {
                let erased = tables::event(&self.events, seq)?.is_erased();
                for &place in &places {
                    holders[place].1 |= erased;
                }
                continue;
            }
            let mut numbers = places.iter().map(|&place| first + place as u64);
            for content in event.contents_mut() {
                content.request = numbers.next().unwrap_or(Content::NO_REQUEST);
            }
            let seq = self.append(&event)?;
            for &place in &places {
                holders[place].0.push(seq);
            }
            added += 1;
        }
        for ((id, request), (holders, carries_erased)) in (first..).zip(requests).zip(holders) {
            self.put_request(id, request, &holders, carries_erased)?;
        }
        Ok(added)
    }
}
