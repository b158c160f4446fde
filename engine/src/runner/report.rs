//! What the Runner is asked to do, and what it says happened.

use std::sync::Arc;
use std::time::Duration;

use super::postgres::Database;
use super::sandbox::Program;
use crate::event::{Job, Mark};

pub struct Batch {
    pub program: Program,
    pub database: Arc<Database>,
    pub jobs: Vec<Arc<Job>>,
    /// Which of the handler's lanes runs it.
    pub lane: usize,
    /// That lane's latest commit.
    pub mark: Mark,
    /// Whether to queue behind other contended handlers' batches.
    pub take_turns: bool,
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
}

impl Ending {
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
    /// Postgres has lost some of this lane's commits.
    Rewound,
    /// The batch ran out of time, and committed what it had.
    TooLong,
    /// The Runner panicked.
    Crashed,
}
