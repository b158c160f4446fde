//! One handler's pace: when it starts a batch, on which lane, and how large.

use std::time::Duration;

use crate::event::Moment;
use crate::inbox::Ask;
use crate::runner::Trouble;

const MOST_EVENTS: usize = 1_024;
const MOST_BYTES: usize = 2 << 20;
/// Each update of a hot row must pass all its earlier versions in the transaction.
const MOST_EVENTS_CONTENDED: usize = 96;
/// One lane makes the largest batches, and so the cheapest. Another opens only for a backlog, or
/// once all have been busy this long.
const PATIENCE: Duration = Duration::from_millis(50);
/// A batch this large means a steady stream. The next then starts no sooner than `STRIDE` after it,
/// since a transaction's fixed cost is that of dozens of events. A trickle never waits.
const STREAM: usize = 24;
const STRIDE: Duration = Duration::from_millis(20);
/// A batch quicker than this can grow.
const QUICK: Duration = Duration::from_millis(100);
/// How long contention, or an outage, is remembered.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
struct Running {
    since: Moment,
    loner: bool,
}

#[derive(Debug)]
pub struct Line {
    /// When the inbox may next have something for it.
    due: Option<Moment>,
    backlog: bool,
    claiming: bool,
    lanes: Vec<Option<Running>>,
    limit: usize,
    resting_until: Moment,
    contended_until: Moment,
    /// An outage may have been a want of connections, so it keeps to one for a while.
    cautious_until: Moment,
    /// Whether any of its deliveries wait for a migration.
    pub blocked: bool,
}

impl Default for Line {
    fn default() -> Self {
        Self {
            due: Some(Moment::default()),
            backlog: false,
            claiming: false,
            lanes: Vec::new(),
            limit: MOST_EVENTS,
            resting_until: Moment::default(),
            contended_until: Moment::default(),
            cautious_until: Moment::default(),
            blocked: false,
        }
    }
}

impl Line {
    pub fn wake(&mut self, at: Option<Moment>) {
        self.due = self.due.into_iter().chain(at).min();
    }

    /// When it should next claim, or `None` if that waits on something other than time.
    pub fn next_claim(&self, concurrency: usize) -> Option<Moment> {
        let due = self.due.filter(|_| !self.claiming && self.running().count() < concurrency)?;
        let due = if self.backlog { due } else { due.max(self.resting_until) };
        let Some(latest) = self.running().map(|lane| lane.since).max() else {
            return Some(due);
        };
        // While batches take turns, a second could only wait.
        let eager = self.backlog && !self.is_contended(latest);
        let wait = if eager { Duration::ZERO } else { PATIENCE };
        Some(due.max(latest + wait).max(self.cautious_until))
    }

    pub fn begin_claim(&mut self, now: Moment) -> Ask {
        (self.claiming, self.due) = (true, None);
        Ask {
            now,
            count: self.limit,
            bytes: MOST_BYTES,
            loner: !self.running().any(|lane| lane.loner),
        }
    }

    pub fn end_claim(&mut self, next_due: Option<Moment>, now: Moment) {
        (self.claiming, self.backlog) = (false, next_due.is_some_and(|due| due <= now));
        self.wake(next_due);
    }

    /// Takes the lowest free lane, so that the others' connections can expire.
    pub fn begin_batch(&mut self, loner: bool, now: Moment) -> usize {
        let lane = self.lanes.iter().position(Option::is_none).unwrap_or_else(|| {
            self.lanes.push(None);
            self.lanes.len() - 1
        });
        self.lanes[lane] = Some(Running { since: now, loner });
        lane
    }

    pub fn end_batch(
        &mut self,
        lane: usize,
        jobs: usize,
        finished: usize,
        trouble: Option<&Trouble>,
        now: Moment,
    ) {
        let began = self.lanes[lane].take().map_or(now, |lane| lane.since);
        let quick = now.since(began) < QUICK;
        if jobs >= STREAM && finished == jobs {
            self.resting_until = began + STRIDE;
        }
        let limit = match trouble {
            None if quick && jobs >= self.limit => 2 * self.limit,
            None | Some(Trouble::Rewound) => self.limit,
            Some(Trouble::TooLong) => finished,
            Some(Trouble::Contention(_)) => {
                self.contended_until = now + MEMORY;
                jobs / 2
            }
            Some(Trouble::Outage(_)) => {
                self.cautious_until = now + MEMORY;
                1
            }
            Some(Trouble::Crashed) => 1,
        };
        self.limit = limit
            .clamp(1, if self.is_contended(now) { MOST_EVENTS_CONTENDED } else { MOST_EVENTS });
    }

    /// For when the clock has been set back, which would stretch each wait by as much.
    pub fn forget_waits(&mut self) {
        (self.resting_until, self.contended_until, self.cautious_until) = Default::default();
        self.wake(Some(Moment::default()));
    }

    pub fn is_contended(&self, now: Moment) -> bool {
        now < self.contended_until
    }

    pub fn is_idle(&self) -> bool {
        !self.claiming && self.running().next().is_none()
    }

    fn running(&self) -> impl Iterator<Item = &Running> {
        self.lanes.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Moment = Moment::from_millis(1_000_000);

    fn running(next_due: Option<Moment>) -> Line {
        let mut line = Line::default();
        line.begin_claim(NOW);
        line.end_claim(next_due, NOW);
        line.begin_batch(false, NOW);
        line
    }

    #[test]
    fn a_second_lane_opens_at_once_for_a_backlog_and_later_for_a_trickle() {
        assert_eq!(running(Some(NOW)).next_claim(4), Some(NOW));
        assert_eq!(running(Some(NOW)).next_claim(1), None);
        let mut line = running(None);
        assert_eq!(line.next_claim(4), None);
        line.wake(Some(NOW));
        assert_eq!(line.next_claim(4), Some(NOW + PATIENCE));
    }

    #[test]
    fn only_a_steady_stream_waits_for_a_larger_batch() {
        for (jobs, left_behind, wait) in
            [(1, None, Duration::ZERO), (100, None, STRIDE), (100, Some(NOW), Duration::ZERO)]
        {
            let mut line = running(left_behind);
            line.end_batch(0, jobs, jobs, None, NOW);
            line.wake(Some(NOW));
            assert_eq!(line.next_claim(4), Some(NOW + wait));
        }
    }

    #[test]
    fn after_an_outage_batches_ramp_up_on_one_lane() {
        let mut line = running(Some(NOW));
        line.end_batch(0, 500, 0, Some(&Trouble::Outage(String::new())), NOW);
        let sizes = [(); 4].map(|()| {
            let count = line.begin_claim(NOW).count;
            line.end_claim(Some(NOW), NOW);
            let number = line.begin_batch(false, NOW);
            assert_eq!(line.next_claim(4), Some(NOW + MEMORY));
            line.end_batch(number, count, count, None, NOW);
            count
        });
        assert_eq!(sizes, [1, 2, 4, 8]);
    }
}
