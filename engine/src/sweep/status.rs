//! What a sweep reports, and what is kept of it to decide the next.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{IN_FLIGHT, before};
use crate::event::Moment;

/// A provider may list an event late, and its clock is not ours.
const OVERLAP: Duration = Duration::from_mins(10);
pub(super) const RETRY_WITHIN: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = SweepReport)]
pub struct Report {
    pub source: String,
    pub from: Moment,
    pub until: Moment,
    pub dry_run: bool,
    /// The events that the provider has for that time.
    pub listed: u64,
    /// Those that had arrived.
    pub known: u64,
    /// Those of a type that is not swept.
    pub unwanted: u64,
    /// Those whose payload the provider no longer has.
    pub unavailable: u64,
    /// Those that had been missed, and are now stored.
    pub recovered: u64,
    /// The first 100 of them.
    pub ids: Vec<String>,
    /// None while it runs.
    pub finished_at: Option<Moment>,
    /// Why it stopped early.
    pub problem: Option<String>,
}

/// All that is kept of a source's sweeps.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = SweepStatus)]
pub struct Status {
    pub source: String,
    /// The cursor: every event up to this time has been looked for.
    pub swept_through: Option<Moment>,
    /// Without its `ids`.
    pub last: Option<Report>,
    /// How many in a row have failed.
    pub failures: u32,
}

impl Status {
    /// Events go missing while the engine is down, so a start is soon followed by a sweep.
    pub(super) fn is_due(&self, every: Duration, started: Moment, now: Moment) -> bool {
        let Some(last) = self.last.as_ref().and_then(|last| last.finished_at) else { return true };
        let wait = if self.failures > 0 { every.min(RETRY_WITHIN) } else { every };
        last + wait <= now || last < started && started + IN_FLIGHT <= now
    }

    /// Where the next sweep starts. Events from before the source existed were someone else's to handle.
    pub(super) fn resumes_at(&self, source_since: Moment) -> Moment {
        self.swept_through.map_or(source_since, |cursor| before(cursor, OVERLAP).max(source_since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: u64) -> Moment {
        Moment::from_millis(number * 60_000)
    }

    #[test]
    fn a_sweep_is_due_hourly_and_sooner_after_a_failure_or_a_restart() {
        let first_due = |failures, started| {
            let last = Some(Report { finished_at: Some(minute(100)), ..Report::default() });
            let status = Status { last, failures, ..Status::default() };
            (100..200)
                .find(|&now| status.is_due(Duration::from_hours(1), minute(started), minute(now)))
        };
        assert_eq!(
            [first_due(0, 0), first_due(1, 0), first_due(0, 120)],
            [160, 105, 121].map(Some)
        );
    }

    #[test]
    fn windows_overlap_but_never_reach_before_the_source() {
        let after = |cursor: Option<u64>| {
            Status { swept_through: cursor.map(minute), ..Status::default() }
                .resumes_at(minute(100))
        };
        assert_eq!([None, Some(105), Some(160)].map(after), [100, 100, 150].map(minute));
    }
}
