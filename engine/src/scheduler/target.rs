//! Whether the hosts that a handler calls are taking work.
//!
//! While one is down, the handler runs one event at a time, ever more slowly, and each is a probe.

use std::time::Duration;

use crate::config::Retry;
use crate::event::Moment;
use crate::runner::Down;

const PROBES: Retry =
    Retry { attempts: u32::MAX, first: Duration::from_millis(100), max: Duration::from_secs(5) };
/// Of what a `Retry-After` can ask for.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub enum Target {
    /// Nothing has run since the engine started.
    #[default]
    Untried,
    Working,
    Down {
        failures: u32,
        /// When it last failed.
        at: Moment,
        probe_at: Moment,
    },
}

impl Target {
    pub fn works(&self) -> bool {
        matches!(self, Self::Working)
    }

    pub fn probe_at(&self) -> Option<Moment> {
        if let Self::Down { probe_at, .. } = *self { Some(probe_at) } else { None }
    }

    pub fn failed(&mut self, down: &Down, began: Moment, now: Moment, jitter: f64) {
        let failures = match *self {
            // Those that were already under way are the same news.
            Self::Down { failures, at, .. } => failures + u32::from(began >= at),
            _ => 1,
        };
        let pause = PROBES
            .delay_after(failures, jitter)
            .max(down.after.unwrap_or_default().min(LONGEST_PAUSE));
        let probe_at = self.probe_at().unwrap_or_default().max(now + pause);
        *self = Self::Down { failures, at: now, probe_at };
    }

    /// An event that began before the last failure proves nothing.
    pub fn answered(&mut self, began: Moment) {
        if !matches!(*self, Self::Down { at, .. } if began <= at) {
            *self = Self::Working;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Moment {
        Moment::from_millis(millis)
    }

    #[test]
    fn probes_slow_down_and_only_a_later_success_ends_the_pause() {
        let (mut target, down) =
            (Target::Working, Down { reason: String::new(), after: None, may_be_the_event: false });
        target.failed(&down, at(990), at(1_000), 0.0);
        target.failed(&down, at(990), at(1_001), 0.0);
        target.answered(at(995));
        assert_eq!(target.probe_at(), Some(at(1_101)));
        target.failed(&down, at(1_101), at(1_110), 0.0);
        assert_eq!(target.probe_at(), Some(at(1_310)));
        target.failed(
            &Down { after: Some(Duration::from_secs(9)), ..down },
            at(1_310),
            at(1_320),
            0.0,
        );
        assert_eq!(target.probe_at(), Some(at(10_320)));
        target.answered(at(10_320));
        assert!(target.works());
    }
}
