//! What a trial reports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Case;
use crate::runner::{Acted, Change, Ending};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TrialLine)]
pub enum Line {
    /// A rehearsal's first line.
    Rehearsing {
        events: u64,
        live: String,
        candidate: String,
    },
    Rehearsed(Box<Rehearsed>),
    Ran(Run),
    Checked(Finding),
    #[serde(skip)]
    End,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TrialOutcome)]
pub enum Verdict {
    Done,
    Skipped,
    /// It would be retried.
    Failed,
    Rejected,
    /// It would wait for a migration or a grant.
    Blocked,
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }
}

/// One attempt at one event.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = TrialRun)]
pub struct Run {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub file: Option<String>,
    pub attempt: u32,
    pub outcome: Verdict,
    pub reason: Option<String>,
    /// A later attempt follows, so this one does not count.
    pub retried: bool,
    pub changes: Vec<Change>,
    /// The writes that it asked for, and that changed nothing.
    pub no_effect: Vec<Change>,
    pub printed: Vec<String>,
    #[serde(skip)]
    pub(super) met_a_row: bool,
}

impl Run {
    pub(super) fn new(case: &Case, attempt: u32, acted: Acted, printed: Vec<String>) -> Self {
        let (outcome, reason) = match acted.ending {
            Ending::Skipped(reason) => (Verdict::Skipped, Some(reason)),
            Ending::Failed { reason, .. } => (Verdict::Failed, Some(reason)),
            Ending::Rejected(reason) => (Verdict::Rejected, Some(reason)),
            Ending::Blocked(reason) => (Verdict::Blocked, Some(reason)),
            Ending::Done { .. } => (Verdict::Done, None),
            other => unreachable!("only a batch ends an event as {other:?}"),
        };
        Self {
            id: case.event.id.clone(),
            kind: case.event.kind.clone(),
            file: case.file.clone(),
            attempt,
            outcome,
            reason,
            retried: false,
            changes: acted.changes,
            no_effect: acted.idle,
            printed,
            met_a_row: acted.met_a_row,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TrialCheck)]
pub enum Check {
    Shuffle,
    Duplicate,
}

/// Whether other sequences of the events end with the same rows as the given one.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = TrialFinding)]
pub struct Finding {
    pub check: Check,
    pub ok: bool,
    /// How many other sequences were run.
    pub tried: u64,
    /// The first that ended differently.
    pub order: Vec<String>,
    /// `expected` is from the given order.
    pub differences: Vec<RowDifference>,
    /// The columns that differ even between equal runs.
    pub ignored: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rehearsed {
    pub id: String,
    pub same: bool,
    /// Both versions stopped at a row that exists, so what they would do after it is unknown.
    pub cut_short: bool,
    pub live: Run,
    pub candidate: Run,
    /// `expected` is the live version's.
    pub differences: Vec<RowDifference>,
    /// The columns that differ even between two runs of one version.
    pub ignored: Vec<String>,
}

/// A write that only one of two runs makes, or that they make differently.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RowDifference {
    pub expected: Option<Change>,
    pub found: Option<Change>,
    /// Those that differ, if both write the row.
    pub columns: Vec<String>,
}
