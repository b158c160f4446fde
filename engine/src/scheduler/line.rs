//! One handler's pace: when it starts a batch, on which lane, and how large.

use std::time::Duration;

use super::target::Target;
use crate::config::Handler;
use crate::event::{Meter, Moment, Rate};
use crate::inbox::{Ask, STREAM_BATCH};
use crate::runner::Trouble;

const MOST_EVENTS: usize = 1_024;
const MOST_BYTES: usize = 2 << 20;
/// Running a body takes several copies of it, so a handler runs one of these at a time.
const HUGE: usize = 8 << 20;
/// Each update of a hot row must pass all its earlier versions in the transaction.
const MOST_EVENTS_CONTENDED: usize = 96;
/// One lane makes the largest batches, and so the cheapest. Another opens only for a backlog, or
/// once all have been busy this long.
const PATIENCE: Duration = Duration::from_millis(50);
/// In a stream, a batch starts no sooner than this after the last, since a transaction's fixed cost is
/// that of dozens of events. A trickle never waits.
const STRIDE: Duration = Duration::from_millis(20);
/// A batch quicker than this can grow.
const QUICK: Duration = Duration::from_millis(100);
/// How long contention, or an outage, is remembered.
const MEMORY: Duration = Duration::from_secs(30);

/// What the config says of a handler's pace.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    concurrency: usize,
    rate: Option<Rate>,
    singly: bool,
    strict_order: bool,
}

impl Limits {
    pub fn of(handler: &Handler) -> Self {
        let Handler { concurrency, rate, strict_order, .. } = *handler;
        Self { concurrency, rate, singly: handler.runs_singly(), strict_order }
    }
}

/// What a batch holds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub jobs: usize,
    pub loner: bool,
    /// Its last request, which a claim takes whatever its size.
    pub last_request_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
struct Running {
    since: Moment,
    load: Load,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they vary apart")]
pub struct Line {
    /// When the inbox may next have something for it.
    due: Option<Moment>,
    backlog: bool,
    claiming: bool,
    last_claim: Moment,
    lanes: Vec<Option<Running>>,
    limit: usize,
    resting_until: Moment,
    contended_until: Moment,
    /// An outage may have been a want of connections, so it keeps to one for a while.
    cautious_until: Moment,
    /// Whether any of its deliveries wait for a migration.
    pub blocked: bool,
    pub target: Target,
    meter: Meter,
    /// Flips with each claim, so that retries and arrivals take turns in batches of one.
    timers_first: bool,
}

impl Default for Line {
    fn default() -> Self {
        Self {
            due: Some(Moment::default()),
            backlog: false,
            claiming: false,
            last_claim: Moment::default(),
            lanes: Vec::new(),
            limit: MOST_EVENTS,
            resting_until: Moment::default(),
            contended_until: Moment::default(),
            cautious_until: Moment::default(),
            blocked: false,
            target: Target::default(),
            meter: Meter::default(),
            timers_first: false,
        }
    }
}

impl Line {
    pub fn wake(&mut self, at: Option<Moment>) {
        self.due = self.due.into_iter().chain(at).min();
    }

    /// When it should next claim, or `None` if that waits on something other than time.
    pub fn next_claim(&self, limits: Limits) -> Option<Moment> {
        let probe_at = self.target.probe_at();
        let has_huge = self.running().any(|lane| lane.load.last_request_bytes > HUGE);
        let lanes = if probe_at.is_some() || has_huge { 1 } else { limits.concurrency };
        let due = self.due.filter(|_| !self.claiming && self.running().count() < lanes)?;
        let allowed = limits.rate.map(|rate| self.meter.ready_at(rate));
        let due = due.max(allowed.max(probe_at).unwrap_or_default());
        let due = if self.backlog { due } else { due.max(self.resting_until) };
        let Some(latest) = self.running().map(|lane| lane.since).max() else {
            return Some(due);
        };
        // While batches take turns, a second could only wait.
        let eager = (self.backlog || limits.singly) && !self.is_contended(latest);
        let wait = if eager { Duration::ZERO } else { PATIENCE };
        Some(due.max(latest + wait).max(self.cautious_until))
    }

    pub fn begin_claim(&mut self, limits: Limits, now: Moment) -> Ask {
        (self.claiming, self.due, self.last_claim) = (true, None, now);
        self.timers_first ^= true;
        let count = if limits.singly { 1 } else { self.limit };
        Ask {
            now,
            count: limits.rate.map_or(count, |rate| count.min(rate.burst())),
            bytes: MOST_BYTES,
            loner: limits.singly || !self.running().any(|lane| lane.load.loner),
            // The last lane stays free for live events.
            replay: self.running().count() < (limits.concurrency - 1).max(1),
            timers_first: self.timers_first,
            strict_order: limits.strict_order,
            rate: limits.rate,
        }
    }

    pub fn end_claim(&mut self, next_due: Option<Moment>, now: Moment) {
        (self.claiming, self.backlog) = (false, next_due.is_some_and(|due| due <= now));
        self.wake(next_due);
    }

    /// Takes the lowest free number, since each has a row in `hookmoor.marks`.
    pub fn begin_batch(&mut self, limits: Limits, load: Load, now: Moment) -> usize {
        if let Some(rate) = limits.rate {
            self.meter.spend(rate, load.jobs, now);
        }
        let lane = self.lanes.iter().position(Option::is_none).unwrap_or_else(|| {
            self.lanes.push(None);
            self.lanes.len() - 1
        });
        self.lanes[lane] = Some(Running { since: now, load });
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
        if jobs >= STREAM_BATCH && finished == jobs {
            self.resting_until = began + STRIDE;
        }
        match trouble {
            Some(Trouble::TargetDown(down)) => {
                self.target.failed(down, began, now, fastrand::f64());
            }
            None => self.target.answered(began),
            Some(_) => {}
        }
        let limit = match trouble {
            None if quick && jobs >= self.limit => 2 * self.limit,
            None | Some(Trouble::Rewound | Trouble::TargetDown(_)) => self.limit,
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
        (self.target, self.meter) = Default::default();
        self.wake(Some(Moment::default()));
    }

    pub fn is_contended(&self, now: Moment) -> bool {
        now < self.contended_until
    }

    pub fn is_idle(&self) -> bool {
        self.lanes_in_use() == 0
    }

    /// A claim counts, since its batch must not have to wait for one.
    pub fn lanes_in_use(&self) -> usize {
        self.running().count() + usize::from(self.claiming)
    }

    pub fn last_claim(&self) -> Moment {
        self.last_claim
    }

    /// Whether its next batch would be larger for starting later.
    pub fn gains_by_waiting(&self, limits: Limits) -> bool {
        !self.backlog && !limits.singly
    }

    fn running(&self) -> impl Iterator<Item = &Running> {
        self.lanes.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Moment = Moment::from_millis(1_000_000);

    const FOUR: Limits = Limits { concurrency: 4, rate: None, singly: false, strict_order: false };

    fn running(next_due: Option<Moment>) -> Line {
        let mut line = Line::default();
        line.begin_claim(FOUR, NOW);
        line.end_claim(next_due, NOW);
        line.begin_batch(FOUR, Load::default(), NOW);
        line
    }

    #[test]
    fn a_second_lane_opens_at_once_for_a_backlog_and_later_for_a_trickle() {
        assert_eq!(running(Some(NOW)).next_claim(FOUR), Some(NOW));
        assert_eq!(running(Some(NOW)).next_claim(Limits { concurrency: 1, ..FOUR }), None);
        let mut line = running(None);
        assert_eq!(line.next_claim(FOUR), None);
        line.wake(Some(NOW));
        assert_eq!(line.next_claim(FOUR), Some(NOW + PATIENCE));
    }

    #[test]
    fn only_a_steady_stream_waits_for_a_larger_batch() {
        for (jobs, left_behind, wait) in
            [(1, None, Duration::ZERO), (100, None, STRIDE), (100, Some(NOW), Duration::ZERO)]
        {
            let mut line = running(left_behind);
            line.end_batch(0, jobs, jobs, None, NOW);
            line.wake(Some(NOW));
            assert_eq!(line.next_claim(FOUR), Some(NOW + wait));
        }
    }

    #[test]
    fn after_an_outage_batches_ramp_up_on_one_lane() {
        let mut line = running(Some(NOW));
        line.end_batch(0, 500, 0, Some(&Trouble::Outage(String::new())), NOW);
        let sizes = [(); 4].map(|()| {
            let count = line.begin_claim(FOUR, NOW).count;
            line.end_claim(Some(NOW), NOW);
            let number = line.begin_batch(FOUR, Load::default(), NOW);
            assert_eq!(line.next_claim(FOUR), Some(NOW + MEMORY));
            line.end_batch(number, count, count, None, NOW);
            count
        });
        assert_eq!(sizes, [1, 2, 4, 8]);
    }
}
