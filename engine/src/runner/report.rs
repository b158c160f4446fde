//! What the Runner is asked to do, and what it says happened.

use std::sync::Arc;
use std::time::Duration;

use super::contract::Outcome;
use super::network::Down;
use super::postgres::{Class, Database, Fault};
use super::sandbox::{Program, Stop};
use crate::event::{Job, Mark};
use crate::text::clip;

/// A batch holds a reason for each event, so a guest must not choose their size.
const LONGEST_REASON: usize = 2_000;

pub struct Batch {
    pub program: Program,
    pub database: Option<Arc<Database>>,
    pub jobs: Vec<Arc<Job>>,
    /// The latest commit of the handler's lane that it belongs to.
    pub mark: Mark,
    /// Whether to queue behind other contended handlers' batches.
    pub take_turns: bool,
    /// Whether an event that fails holds back later ones with its ordering key.
    pub strict_order: bool,
    /// Its one event has found its target down before, while others have got through since.
    pub target_works: bool,
}

impl Batch {
    /// The trouble that stands in for a failure, if a target that is down explains it.
    pub(super) fn excuse(&self, ending: &Ending, down: Option<Down>) -> Option<Trouble> {
        let down = down.filter(|down| !(down.may_be_the_event && self.target_works))?;
        matches!(ending, Ending::Failed { .. }).then_some(Trouble::TargetDown(down))
    }
}

#[derive(Debug)]
pub struct Report {
    /// One for each job.
    pub endings: Vec<Ending>,
    /// The commit, if there was one.
    pub mark: Option<Mark>,
    pub trouble: Option<Trouble>,
}

impl Report {
    /// Nothing committed, and no event is to blame.
    pub fn interrupted(jobs: usize, trouble: Trouble) -> Self {
        Self { endings: vec![Ending::Unfinished; jobs], mark: None, trouble: Some(trouble) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Done {
        mended: bool,
    },
    AlreadyApplied,
    Skipped(String),
    Failed {
        reason: String,
        after: Option<Duration>,
        alone: bool,
    },
    Rejected(String),
    /// It needs a table, column or grant.
    Blocked(String),
    /// It may have spoiled the batch, which only running it by itself can tell.
    RunAlone,
    /// It did not run, or what it did was taken back.
    Unfinished,
    /// An earlier event with its ordering key has yet to get through.
    HeldBack,
}

impl Ending {
    pub(super) fn of(outcome: Outcome, mended: bool) -> Self {
        let short = |reason: &str| clip(reason, LONGEST_REASON).into_owned();
        match outcome {
            Outcome::Done => Self::Done { mended },
            Outcome::Skip(reason) => Self::Skipped(short(&reason)),
            Outcome::Reject(reason) => Self::Rejected(short(&reason)),
            Outcome::Retry(retry) => {
                let after = retry.after_seconds.map(|seconds| Duration::from_secs(seconds.into()));
                Self::Failed { reason: short(&retry.reason), after, alone: false }
            }
        }
    }

    pub(super) fn stopped(stop: Stop, limit: Duration) -> Self {
        let alone = matches!(stop, Stop::OutOfTime);
        Self::Failed { reason: stop.reason(limit), after: None, alone }
    }

    pub(super) fn blame(fault: &Fault, alone: bool) -> Self {
        let advice = match fault.class {
            Class::Missing => return Self::Blocked(fault.to_string()),
            Class::Slow => "; make the statement faster, or raise the handler's `timeout`",
            _ => "",
        };
        Self::Failed { reason: format!("{fault}{advice}"), after: None, alone }
    }

    /// Adds Postgres's words to the handler's, or puts them in place of a bare echo of the error.
    pub(super) fn explained_by(mut self, fault: &Fault) -> Self {
        if let Self::Failed { reason, .. } | Self::Rejected(reason) = &mut self {
            let (message, trace) = reason.split_at(reason.find('\n').unwrap_or(reason.len()));
            *reason = if message.contains(&fault.code) {
                format!("{fault}{trace}")
            } else {
                format!("{message}: {fault}{trace}")
            };
        }
        self
    }

    /// Whether its ledger row stands.
    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Done { .. } | Self::AlreadyApplied | Self::Skipped(_))
    }
}

/// What cut a batch short.
#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    Outage(String),
    Contention(String),
    /// A host that the handler calls.
    TargetDown(Down),
    /// Postgres has lost some of this lane's commits.
    Rewound,
    /// The batch ran out of time, and committed what it had.
    TooLong,
    /// The Runner panicked.
    Crashed,
}
