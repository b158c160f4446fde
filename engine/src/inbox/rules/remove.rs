//! Taking bodies and records out of the tables. Their bytes stay in freed pages until a compaction.

use std::collections::{BTreeMap, HashSet};

use super::Records;
use super::requests::{cut_request, release_request};
use crate::event::{ERASED, Event, Gone, Moment, Seq};
use crate::inbox::{Lifetimes, Result};

/// Takes from these events whatever has outlived its time, and returns those that are left.
pub fn prune(
    records: &mut dyn Records,
    seqs: &[Seq],
    lifetimes: &impl Lifetimes,
    now: Moment,
) -> Result<Vec<(Seq, Event)>> {
    let is_past = |end: Option<Moment>| end.is_some_and(|end| end <= now);
    let (mut events, mut requests) = (Vec::with_capacity(seqs.len()), BTreeMap::new());
    for &seq in seqs {
        let event = records.edit(seq, |event| {
            if is_past(lifetimes.of_body(event)) {
                event.gone = Some(Gone::Expired(now));
                requests.extend(event.contents().map(|content| (content.request, seq)));
            }
            Some(event.clone())
        })?;
        events.extend(event.map(|event| (seq, event)));
    }
    for (request, holder) in requests {
        release_request(records, request, holder)?;
    }
    let mut left = Vec::new();
    for (seq, event) in events {
        // While its batch is spared for another event's sake, an erasure must be able to find it.
        if is_past(lifetimes.of_record(&event)) && !has_bytes_of(records, &event)? {
            records.forget(seq, &event)?;
        } else {
            left.push((seq, event));
        }
    }
    Ok(left)
}

/// Erases events, and their parts of the batches that they came in. Their types stay, unless
/// `unwanted`. Returns the checksums of all their copies.
pub fn erase(
    records: &mut dyn Records,
    seqs: &[Seq],
    unwanted: impl Fn(&[u8]) -> bool,
) -> Result<HashSet<u64>> {
    let (now, mut requests, mut checksums) = (Moment::now(), BTreeMap::new(), HashSet::new());
    for &seq in seqs {
        // Its deliveries leave their queues first, while it has the ordering key to find them by.
        let ended = records.edit(seq, |event| {
            let fresh = !event.is_erased();
            if fresh {
                (event.gone, event.hold) = (Some(Gone::Erased(now)), None);
            }
            fresh
        })?;
        let Some(old) = records.get(seq)?.filter(|_| ended) else { continue };
        let mut event = old.clone();
        requests.extend(event.contents().map(|content| (content.request, seq)));
        checksums.extend(event.contents().map(|content| content.checksum));
        event.erase(now);
        if unwanted(event.kind.as_bytes()) {
            ERASED.clone_into(&mut event.kind);
        }
        records.rewrite(seq, &old, event)?;
    }
    for (request, holder) in requests {
        cut_request(records, request, holder, &unwanted)?;
    }
    Ok(checksums)
}

fn has_bytes_of(records: &dyn Records, event: &Event) -> Result<bool> {
    for content in event.contents() {
        if records.has_request(content.request)? {
            return Ok(true);
        }
    }
    Ok(false)
}
