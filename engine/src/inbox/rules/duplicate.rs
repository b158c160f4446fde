//! What a later copy of an event does to the first.

use crate::event::{Clash, Content, DedupKey, Event};
use crate::inbox::Admission;

/// Differing copies, and keys, kept for one event. Whoever has captured a request can make any number.
const MOST_KEPT: usize = 100;

pub struct Absorbed {
    pub admission: Admission,
    pub keep_request: bool,
    /// That of a first copy which gave way, and is not kept as a clash.
    pub dropped_request: Option<u64>,
    /// Keys that now lead to the first copy too.
    pub new_keys: Vec<DedupKey>,
}

/// Notes `copy` on `first`. `unseen` are those of its keys that no event has.
///
/// The first copy wins, unless it has no deliveries and the later one has: a type in an unsigned
/// header could otherwise be used to hide the real event.
pub fn absorb(first: &mut Event, mut copy: Event, mut unseen: Vec<DedupKey>) -> Absorbed {
    // A provider's API prints an event otherwise than its webhook does.
    let differs = copy.content.checksum != first.content.checksum && !first.swept && !copy.swept;
    // Keys other than the id mean that the signature may not cover the content.
    let vouched_for = !differs || copy.dedup_keys().eq([DedupKey::of(&copy.id)]);
    let gives_way = vouched_for && first.deliveries.is_empty() && !copy.deliveries.is_empty();

    first.duplicates = first.duplicates.saturating_add(1);
    first.last_duplicate_at = Some(copy.received_at);
    unseen.truncate(MOST_KEPT.saturating_sub(first.aliases.len()));
    first.aliases.extend(&unseen);
    let absorbed = |admission, keep_request, dropped_request| Absorbed {
        admission,
        keep_request,
        dropped_request,
        new_keys: unseen,
    };
    if first.is_erased() {
        return absorbed(Admission::Erased, false, None);
    }
    // Of an expired event and its copies only the checksums are kept, unless it is to run after all.
    let expired = first.gone.is_some();
    if gives_way {
        std::mem::swap(&mut first.content, &mut copy.content);
        std::mem::swap(&mut first.received_at, &mut copy.received_at);
        (first.kind, first.ordering_key, first.occurred_at) =
            (copy.kind, copy.ordering_key, copy.occurred_at);
        (first.deliveries, first.hold) = (copy.deliveries, copy.hold);
        if first.gone.take().is_some() {
            first.clashes.clear();
            return absorbed(Admission::New, true, None);
        }
    } else if expired {
        copy.content.request = Content::NO_REQUEST;
        first.swept = copy.swept;
    }

    let known = first.clashes.iter().any(|clash| clash.content.checksum == copy.content.checksum);
    let clashes = differs && !known && first.clashes.len() < MOST_KEPT;
    let dropped_request = (gives_way && !clashes).then_some(copy.content.request);
    if clashes {
        first.clashes.push(Clash { received_at: copy.received_at, content: copy.content });
    }
    let admission = match (gives_way, differs) {
        (true, _) => Admission::New,
        (false, true) => Admission::Clash,
        (false, false) => Admission::Duplicate,
    };
    absorbed(admission, !expired && (gives_way || clashes), dropped_request)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(handlers: &[&str], checksum: u64) -> Event {
        let mut event = Event::sample("evt_1", handlers);
        event.content.checksum = checksum;
        event
    }

    #[test]
    fn a_true_duplicate_is_counted_and_stores_nothing() {
        let mut first = copy(&["a"], 1);
        let absorbed = absorb(&mut first, copy(&["a", "b"], 1), vec![]);
        assert_eq!((absorbed.admission, absorbed.keep_request), (Admission::Duplicate, false));
        assert_eq!((first.duplicates, first.deliveries.len()), (1, 1));
    }

    #[test]
    fn a_copy_with_other_content_is_kept_once() {
        let mut first = copy(&["a"], 1);
        let kept =
            [2, 2].map(|checksum| absorb(&mut first, copy(&["a"], checksum), vec![]).keep_request);
        assert_eq!((kept, first.content.checksum, first.clashes.len()), ([true, false], 1, 1));
    }

    #[test]
    fn a_copy_with_no_deliveries_gives_way_and_stays_on_record() {
        let mut first = copy(&[], 1);
        assert_eq!(absorb(&mut first, copy(&["a"], 2), vec![]).admission, Admission::New);
        assert_eq!(
            (first.deliveries.len(), first.content.checksum, first.clashes[0].content.checksum),
            (1, 2, 1)
        );
    }

    #[test]
    fn a_captured_signature_cannot_make_an_unrouted_event_give_way() {
        let signed = |mut event: Event| {
            event.aliases.push(DedupKey::of("signature"));
            event
        };
        let mut first = signed(copy(&[], 1));
        assert_eq!(absorb(&mut first, signed(copy(&["a"], 2)), vec![]).admission, Admission::Clash);
        assert!(first.deliveries.is_empty());
    }
}
