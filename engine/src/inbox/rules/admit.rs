//! Adding events: those that senders bring, and those of an import.

use super::Records;
use super::duplicate::absorb;
use super::requests::{put_request, release_request};
use crate::event::{Content, DedupKey, Event, Seq};
use crate::inbox::{Admission, Arrival, Bundle, InboxError, Result};

pub fn accept(
    records: &mut dyn Records,
    Arrival { request, events }: Arrival,
) -> Result<Vec<Admission>> {
    let id = records.new_request()?;
    let (mut admissions, mut holders) = (Vec::with_capacity(events.len()), Vec::new());
    for mut event in events {
        event.content.request = id;
        let (admission, holder) = admit(records, event)?;
        admissions.push(admission);
        holders.extend(holder);
    }
    put_request(records, id, request, &holders, admissions.contains(&Admission::Erased))?;
    Ok(admissions)
}

/// Adds the events whose keys are new, as they are, and returns how many.
pub fn import(records: &mut dyn Records, Bundle { requests, events }: Bundle) -> Result<u64> {
    let ids: Vec<u64> = requests.iter().map(|_| records.new_request()).collect::<Result<_>>()?;
    let (mut holders, mut added) = (vec![(Vec::new(), false); requests.len()], 0);
    for (mut event, places) in events {
        if let (Some(seq), _) = first_copy(records, &event)? {
            let erased = records.get(seq)?.is_some_and(|first| first.is_erased());
            for &place in &places {
                holders[place].1 |= erased;
            }
            continue;
        }
        let mut numbers = places.iter().map(|&place| ids[place]);
        for content in event.contents_mut() {
            content.request = numbers.next().unwrap_or(Content::NO_REQUEST);
        }
        let seq = records.append(event)?;
        for &place in &places {
            holders[place].0.push(seq);
        }
        added += 1;
    }
    for ((id, request), (holders, carries_erased)) in ids.into_iter().zip(requests).zip(holders) {
        put_request(records, id, request, &holders, carries_erased)?;
    }
    Ok(added)
}

/// Says what the event turned out to be, and which stored event now needs its request.
fn admit(records: &mut dyn Records, event: Event) -> Result<(Admission, Option<Seq>)> {
    // The sender may have been answered already, so a first copy that is damaged must not fail this
    // one. It is stored as new, and the ledger keeps it from applying twice.
    let (seq, unseen) = match first_copy(records, &event)? {
        (Some(seq), unseen)
            if !matches!(records.get(seq), Ok(None) | Err(InboxError::Damaged(_))) =>
        {
            (seq, unseen)
        }
        _ => return records.append(event).map(|seq| (Admission::New, Some(seq))),
    };
    let source = event.source.clone();
    let absorbed = records.edit(seq, |first| Some(absorb(first, event, unseen)))?;
    let absorbed = absorbed.ok_or(InboxError::Damaged("key"))?;
    if let Some(request) = absorbed.dropped_request {
        release_request(records, request, seq)?;
    }
    for key in absorbed.new_keys {
        records.add_key(key, &source, seq)?;
    }
    Ok((absorbed.admission, absorbed.keep_request.then_some(seq)))
}

/// The stored event that it is a copy of, and those of its keys that no event has.
fn first_copy(records: &dyn Records, event: &Event) -> Result<(Option<Seq>, Vec<DedupKey>)> {
    let (mut first, mut unseen) = (None, Vec::new());
    for key in event.dedup_keys() {
        match records.holder_of(key, &event.source)? {
            Some(seq) => first = first.or(Some(seq)),
            None => unseen.push(key),
        }
    }
    Ok((first, unseen))
}
