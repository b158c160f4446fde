//! How handlers take turns: at a database's connections, and at the CPU while intake is busy.

use std::time::Duration;

use crate::event::Moment;

const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// For each this many requests a second, batches that are not full start a millisecond further apart.
const REQUESTS_FOR_A_MILLISECOND: u64 = 2_000;
const WIDEST_GAP: Duration = Duration::from_millis(10);

/// A transaction's fixed cost is that of dozens of events. Left to themselves, hundreds of handlers
/// would each run a few events at a time, and take the CPU that intake needs. Spaced out, each finds
/// a large batch at its turn.
#[derive(Debug, Default)]
pub struct Spacing {
    /// When, and how many requests had come by then.
    sample: (Moment, u64),
    gap: Duration,
    latest: Moment,
}

impl Spacing {
    pub fn observe(&mut self, requests: u64, now: Moment) {
        let (then, before) = self.sample;
        if now < then {
            *self = Self { sample: (now, requests), ..Self::default() };
        } else if now.since(then) >= SAMPLE_EVERY {
            let per_second = (requests - before) * 1_000 / (now.millis() - then.millis());
            let gap = Duration::from_millis(per_second / REQUESTS_FOR_A_MILLISECOND);
            (self.sample, self.gap) = ((now, requests), gap.min(WIDEST_GAP));
        }
    }

    pub fn next_turn(&self) -> Moment {
        self.latest + self.gap
    }

    pub fn take_turn(&mut self, now: Moment) {
        self.latest = now;
    }
}

/// Whether a handler that has `own` of a database's `busy` connections may have another. The last
/// quarter are for handlers that have none, so that slow ones starve no other.
pub fn has_connection_for(own: usize, busy: usize, most: usize) -> bool {
    busy < if own == 0 { most } else { most - most / 4 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_spaced_out_only_while_intake_is_busy() {
        let (mut spacing, mut now, mut requests) = (Spacing::default(), Moment::default(), 0);
        let gaps = [100, 600, 9_000, 0].map(|more| {
            (now, requests) = (now + SAMPLE_EVERY, requests + more);
            spacing.observe(requests, now);
            spacing.take_turn(now);
            spacing.next_turn().since(now).as_millis()
        });
        assert_eq!(gaps, [0, 3, 10, 0]);
    }

    #[test]
    fn the_last_connections_are_for_handlers_that_have_none() {
        assert!(has_connection_for(3, 23, 32) && !has_connection_for(3, 24, 32));
        assert!(has_connection_for(0, 31, 32) && !has_connection_for(0, 32, 32));
    }
}
