//! The order of a batch's events that share an ordering key, once one of them has not got through.

use std::collections::HashMap;
use std::sync::Arc;

use super::report::Ending;
use crate::event::Job;

/// For each job, the one before it with the same key.
pub struct Order(Vec<Option<usize>>);

impl Order {
    pub fn of(jobs: &[Arc<Job>]) -> Self {
        let mut latest = HashMap::new();
        let jobs = jobs.iter().enumerate();
        Self(jobs.map(|(at, job)| latest.insert(job.event.ordering_key.as_ref()?, at)).collect())
    }

    pub fn holds_back(&self, job: usize, endings: &[Ending], strict: bool) -> bool {
        let mut earlier = std::iter::successors(self.0[job], |&job| self.0[job]);
        // One that the ledger had says nothing of those before it.
        match earlier.find(|&job| endings[job] != Ending::AlreadyApplied).map(|job| &endings[job]) {
            Some(Ending::RunAlone | Ending::HeldBack) => true,
            Some(Ending::Failed { .. } | Ending::Blocked(_)) => strict,
            _ => false,
        }
    }

    /// Loners run before arrivals, so whatever must precede one becomes one too.
    pub fn keep_ahead_of_loners(&self, endings: &mut [Ending]) {
        for (job, &earlier) in self.0.iter().enumerate().rev() {
            if let Some(earlier) = earlier
                && endings[job] == Ending::RunAlone
                && endings[earlier] == Ending::Unfinished
            {
                endings[earlier] = Ending::RunAlone;
            }
        }
    }
}
