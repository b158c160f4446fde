//! What follows an attempt.

use std::time::Duration;

use crate::config::Retry;
use crate::event::{Attempt, Delivery, Mark, Moment, Outcome, Pending, State, Turn, Version};
use crate::runner::Ending;
use crate::text::clip;

const LONGEST_BLOCKER: usize = 300;
const MOST_ATTEMPTS_KEPT: usize = 30;
/// A handler may ask for any delay up to this.
const LONGEST_ASKED_DELAY: Duration = Duration::from_hours(30 * 24);
const INTERRUPTED: Retry =
    Retry { attempts: u32::MAX, first: Duration::from_millis(50), max: Duration::from_mins(1) };

const MENDED: &str = "its JSON had NUL or lone surrogates, which became U+FFFD";

/// What all the deliveries of a batch have in common.
pub struct Circumstances<'a> {
    pub now: Moment,
    pub took: Duration,
    pub version: Version,
    pub retry: Retry,
    pub mark: Option<Mark>,
    /// What cut the batch short, if it held nothing else and so the delivery may be the cause.
    pub suspected_of: Option<&'a str>,
}

/// The delivery's next state, or `None` if it stays as it is. `jitter` is from 0 to 1.
pub fn settle(
    delivery: &Delivery,
    ending: Ending,
    batch: &Circumstances,
    jitter: f64,
) -> Option<Delivery> {
    let State::Pending(was) = &delivery.state else {
        return None;
    };
    let waiting = |pending| Some(Delivery { state: State::Pending(pending), ..delivery.clone() });
    let failures = delivery.failures + 1;

    let (state, outcome, detail) = match ending {
        // None of these four is the event's fault, so none spends an attempt.
        Ending::HeldBack => return None,
        Ending::Unfinished => {
            // It steps aside for longer each time, so that one event cannot keep its handler down.
            let interruptions = was.interruptions.saturating_add(1);
            let turn = Turn::At(batch.now + INTERRUPTED.delay_after(interruptions, jitter));
            let interrupted_by = Some(batch.suspected_of?.to_owned());
            return waiting(Pending { turn, interruptions, interrupted_by, ..was.clone() });
        }
        Ending::RunAlone => {
            return waiting(Pending { turn: Turn::At(batch.now), alone: true, ..was.clone() });
        }
        Ending::Blocked(by) => {
            let blocked_by = Some(clip(&by, LONGEST_BLOCKER).into_owned());
            return waiting(Pending { blocked_by, ..Pending::on(Turn::Unblocked) });
        }

        Ending::Done { mended } => {
            (State::Done(batch.mark), Outcome::Done, if mended { MENDED } else { "" }.to_owned())
        }
        Ending::AlreadyApplied => (State::Done(batch.mark), Outcome::AlreadyApplied, String::new()),
        Ending::Skipped(reason) => (State::Skipped(batch.mark), Outcome::Skipped, reason),
        Ending::Rejected(reason) => (State::Dead, Outcome::Rejected, reason),
        Ending::Failed { reason, .. } if failures >= batch.retry.attempts => {
            (State::Dead, Outcome::Failed, reason)
        }
        Ending::Failed { reason, after, alone } => {
            let delay = after.map_or_else(
                || batch.retry.delay_after(failures, jitter),
                |after| after.min(LONGEST_ASKED_DELAY),
            );
            (
                State::Pending(Pending { alone, ..Pending::on(Turn::At(batch.now + delay)) }),
                Outcome::Failed,
                reason,
            )
        }
    };

    let mut next = Delivery { state, ..delivery.clone() };
    if matches!(outcome, Outcome::Failed | Outcome::Rejected) {
        next.failures = failures;
    }
    if next.attempts.len() == MOST_ATTEMPTS_KEPT {
        next.attempts.remove(1);
    }
    next.attempts.push(Attempt {
        number: delivery.next_attempt(),
        at: batch.now,
        micros: batch.took.as_micros().try_into().unwrap_or(u64::MAX),
        version: batch.version,
        outcome,
        detail,
    });
    Some(next)
}

impl Retry {
    /// Doubles up to `max`. The jitter takes off up to half, so that failures spread out.
    pub fn delay_after(self, failures: u32, jitter: f64) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.max).mul_f64(1.0 - jitter / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Moment = Moment::from_millis(1_000_000);
    const BATCH: Circumstances = Circumstances {
        now: NOW,
        took: Duration::ZERO,
        version: Version([0; 8]),
        retry: Retry { attempts: 4, first: Duration::from_secs(2), max: Duration::from_secs(5) },
        mark: None,
        suspected_of: None,
    };

    fn failure() -> Ending {
        Ending::Failed { reason: "no".into(), after: None, alone: false }
    }

    fn wait(delivery: &Delivery) -> Option<u64> {
        match &delivery.state {
            State::Pending(Pending { turn: Turn::At(due), .. }) => {
                Some(due.millis() - NOW.millis())
            }
            _ => None,
        }
    }

    #[test]
    fn failures_back_off_to_the_maximum_and_then_die() {
        let mut delivery = Delivery::new("h".into());
        let waits = [(); 4].map(|()| {
            delivery = settle(&delivery, failure(), &BATCH, 0.0).unwrap();
            wait(&delivery)
        });
        assert_eq!(waits, [Some(2_000), Some(4_000), Some(5_000), None]);
        assert_eq!((delivery.state, delivery.attempts.len()), (State::Dead, 4));
    }

    #[test]
    fn jitter_takes_off_at_most_half() {
        assert_eq!(BATCH.retry.delay_after(u32::MAX, 1.0), Duration::from_millis(2_500));
    }

    #[test]
    fn what_is_not_the_events_fault_spends_no_attempt() {
        let delivery = Delivery::new("h".into());
        assert_eq!(settle(&delivery, Ending::Unfinished, &BATCH, 0.0), None);
        let alone = Circumstances { suspected_of: Some("an outage"), ..BATCH };
        for ending in [Ending::Unfinished, Ending::RunAlone, Ending::Blocked("no table".into())] {
            let next = settle(&delivery, ending, &alone, 0.0).unwrap();
            assert!(
                matches!(next.state, State::Pending(_))
                    && next.failures == 0
                    && next.attempts.is_empty()
            );
        }
    }

    #[test]
    fn a_long_history_keeps_its_first_and_latest_attempts() {
        let patient = Circumstances { retry: INTERRUPTED, ..BATCH };
        let fail = |delivery, _| settle(&delivery, failure(), &patient, 0.0).unwrap();
        let attempts = (0..100).fold(Delivery::new("h".into()), fail).attempts;
        assert_eq!((attempts.len(), attempts[0].number, attempts[29].number), (30, 1, 100));
    }
}
