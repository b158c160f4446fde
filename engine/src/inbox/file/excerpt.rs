//! Events in bulk, together with their requests, for a scan or an export.

use std::collections::hash_map::Entry;
use std::ops::Range;

use super::{Reader, tables};
use crate::event::{Content, Event, PackedRequest, Seq};
use crate::inbox::{EXCERPT_BYTES, Excerpt, PAGE, Result};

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
