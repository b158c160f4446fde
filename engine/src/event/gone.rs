//! What is left of an event once retention or an erasure has taken its body.

use serde::{Deserialize, Serialize};

use super::{Attempt, DedupKey, Delivery, Event, Hold, Moment, Outcome, State, Version};
use crate::providers::JsonAt;

/// Stands where an erasure has removed some text.
pub const ERASED: &str = "[erased]";
/// An erased event's id is this and the hash of the one it had, which therefore still finds it.
const ERASED_ID: &str = "erased-";
const NO_BODY: &str =
    "it was queued again after its body had expired, so it cannot run; dismiss it";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gone {
    Expired(Moment),
    Erased(Moment),
}

impl DedupKey {
    /// The same for an id and for what an erasure leaves of it.
    pub fn of_id(id: &str) -> Self {
        let mut hash = [0; 16];
        match id.strip_prefix(ERASED_ID).map(|digits| hex::decode_to_slice(digits, &mut hash)) {
            Some(Ok(())) => Self(hash),
            _ => Self::of(id),
        }
    }
}

impl Event {
    pub fn is_erased(&self) -> bool {
        matches!(self.gone, Some(Gone::Erased(_)))
    }

    /// Whether a handler or an operator still has something to do about it.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.hold, Some(Hold::Quarantined(_)))
            || self.deliveries.iter().any(Delivery::is_unfinished)
    }

    /// Leaves its source, type, times, outcomes and hashed keys.
    pub fn erase(&mut self, now: Moment) {
        self.id = [ERASED_ID, &hex::encode(DedupKey::of_id(&self.id).0)].concat();
        (self.ordering_key, self.occurred_at, self.hold) = (None, None, None);
        (self.content.json, self.content.checksum) = (JsonAt::Nowhere, 0);
        self.clashes.clear();
        self.gone = Some(Gone::Erased(now));
        self.keep_gone(&[]);
    }

    /// Its reasons and error texts, which may quote any event's data.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let hold = self.hold.iter().map(|(Hold::Filtered(why) | Hold::Quarantined(why))| why);
        let of_deliveries = self.deliveries.iter().flat_map(|delivery| {
            let waits = match &delivery.state {
                State::Pending(it) => [&it.blocked_by, &it.interrupted_by],
                _ => [&None, &None],
            };
            delivery
                .attempts
                .iter()
                .map(|attempt| &attempt.detail)
                .chain(waits.into_iter().flatten())
        });
        hold.chain(of_deliveries).map(String::as_str)
    }

    /// Replaces the reasons and error texts that `is_unwanted`, and says whether there was any.
    pub fn redact(&mut self, is_unwanted: impl Fn(&str) -> bool) -> bool {
        let hold = self.hold.iter_mut().map(|(Hold::Filtered(why) | Hold::Quarantined(why))| why);
        let mut any = false;
        for text in hold.chain(self.deliveries.iter_mut().flat_map(Delivery::texts_mut)) {
            if !text.is_empty() && text != ERASED && is_unwanted(text) {
                ERASED.clone_into(text);
                any = true;
            }
        }
        any
    }

    /// Follows every change, since an attempt or a retry that began earlier knows nothing of what
    /// has gone meanwhile. `before` is the deliveries as they were stored.
    pub fn keep_gone(&mut self, before: &[Delivery]) {
        for (delivery, stored) in self.deliveries.iter_mut().zip(before) {
            for redacted in stored.attempts.iter().filter(|attempt| attempt.detail == ERASED) {
                let same = delivery.attempts.iter_mut().filter(|it| it.number == redacted.number);
                same.for_each(|attempt| attempt.detail.clone_from(&redacted.detail));
            }
        }
        match self.gone {
            None => {}
            Some(Gone::Expired(_)) => self.deliveries.iter_mut().for_each(Delivery::die_of_expiry),
            Some(Gone::Erased(_)) => {
                for delivery in self.deliveries.iter_mut().filter(|it| it.is_unfinished()) {
                    delivery.state = State::Dismissed;
                }
                self.redact(|_| true);
            }
        }
    }
}

impl Delivery {
    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, State::Pending(_) | State::Dead)
    }

    fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let waits = match &mut self.state {
            State::Pending(it) => [it.blocked_by.as_mut(), it.interrupted_by.as_mut()],
            _ => [None, None],
        };
        self.attempts
            .iter_mut()
            .map(|attempt| &mut attempt.detail)
            .chain(waits.into_iter().flatten())
    }

    fn die_of_expiry(&mut self) {
        if !matches!(self.state, State::Pending(_)) {
            return;
        }
        self.state = State::Dead;
        self.attempts.pop_if(|last| last.detail == NO_BODY);
        self.attempts.push(Attempt {
            number: self.next_attempt(),
            at: Moment::now(),
            micros: 0,
            version: self.attempts.last().map_or(Version([0; 8]), |last| last.version),
            outcome: Outcome::Rejected,
            detail: NO_BODY.to_owned(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(detail: &str) -> Event {
        let mut event = Event::sample("evt_1", &["h"]);
        event.deliveries[0].attempts.push(Attempt {
            number: 1,
            at: Moment::default(),
            micros: 0,
            version: Version([1; 8]),
            outcome: Outcome::Failed,
            detail: detail.into(),
        });
        event
    }

    #[test]
    fn a_late_attempt_cannot_bring_back_redacted_text() {
        let (mut stored, mut late) = (failed("no such user: ada"), failed("no such user: ada"));
        assert!(stored.redact(|text| text.contains("ada")));
        late.keep_gone(&stored.deliveries);
        assert_eq!(late, failed(ERASED));
    }

    #[test]
    fn what_is_queued_without_its_body_dies_and_says_why_once() {
        let mut event = Event { gone: Some(Gone::Expired(Moment::default())), ..failed("no") };
        for _ in 0..3 {
            event.deliveries[0].requeue(Moment::default());
            event.keep_gone(&[]);
        }
        let Delivery { state, attempts, .. } = &event.deliveries[0];
        assert_eq!((state, attempts.len(), &*attempts[1].detail), (&State::Dead, 2, NO_BODY));
    }
}
