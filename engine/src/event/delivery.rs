//! One event's way through one handler.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Moment, Name};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub handler: Name,
    /// Its ledger claim wins only over a lower generation. A first run has 0.
    pub generation: u32,
    pub state: State,
    /// Attempts spent since it was last queued.
    pub failures: u32,
    /// The first attempt and the latest ones, oldest first.
    pub attempts: Vec<Attempt>,
}

impl Delivery {
    /// A replay's generation counts seconds from this, the start of 2026, so an inbox that was
    /// restored from a backup never reuses one that the ledger has seen.
    pub const FIRST_SECOND: Moment = Moment::from_millis(1_767_225_600_000);

    /// When the replay that it belongs to was asked for.
    pub fn replayed_at(&self) -> Option<Moment> {
        (self.generation > 0)
            .then(|| Self::FIRST_SECOND + Duration::from_secs(self.generation.into()))
    }

    pub fn new(handler: Name) -> Self {
        Self {
            handler,
            generation: 0,
            state: State::Pending(Pending::on(Turn::Arrival)),
            failures: 0,
            attempts: Vec::new(),
        }
    }

    /// What a replay runs in place of an earlier delivery, or of none.
    pub fn replayed(earlier: Option<&Self>, handler: &Name, replay: u32) -> Self {
        Self {
            generation: earlier.map_or(0, |it| it.generation + 1).max(replay),
            attempts: earlier.map(|it| it.attempts.clone()).unwrap_or_default(),
            ..Self::new(handler.clone())
        }
    }

    /// The number of its next attempt, from 1.
    pub fn next_attempt(&self) -> u32 {
        self.attempts.last().map_or(1, |attempt| attempt.number.saturating_add(1))
    }

    /// Queues it again with a fresh retry schedule. The ledger still keeps it from applying twice.
    pub fn requeue(&mut self, now: Moment) {
        self.state = State::Pending(Pending::on(Turn::At(now)));
        self.failures = 0;
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Pending(Pending),
    Done(Option<Mark>),
    Skipped(Option<Mark>),
    Dead,
    /// It was dead, and an operator has let it go.
    Dismissed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub turn: Turn,
    /// It is too slow or too harmful to share a transaction.
    pub alone: bool,
    /// The table, column or grant that was missing when it last ran.
    pub blocked_by: Option<String>,
    /// How often in a row it has been cut short through no fault that we can prove.
    pub interruptions: u32,
    pub interrupted_by: Option<String>,
}

impl Pending {
    pub fn on(turn: Turn) -> Self {
        Self { turn, alone: false, blocked_by: None, interruptions: 0, interrupted_by: None }
    }
}

/// When a pending delivery runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    /// In the order of arrival.
    Arrival,
    At(Moment),
    /// Once another delivery with the same blocker has got through.
    Unblocked,
    /// Once its ordering key is free.
    Behind,
}

/// Names the Postgres commit that a delivery went out in, so that its loss can be noticed.
///
/// Each lane of each handler counts its commits in a row of its own, in the same transactions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub lane: i64,
    pub serial: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub at: Moment,
    pub micros: u64,
    pub version: Version,
    pub outcome: Outcome,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// The ledger already had it, so the handler did not run.
    AlreadyApplied,
    Skipped,
    Failed,
    Rejected,
}

/// A module's identity: the start of its SHA-256.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub [u8; 8]);

impl Version {
    pub fn of(module: &[u8]) -> Self {
        let hash = Sha256::digest(module);
        Self(std::array::from_fn(|index| hash[index]))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}
