//! What goes into the inbox's operations, and what comes out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Lease;
use crate::event::{
    Delivery, Event, Hold, Job, Mark, Moment, Name, PackedRequest, Rate, Seq, Version,
};

pub type Result<T> = std::result::Result<T, InboxError>;

#[derive(Debug, thiserror::Error)]
pub enum InboxError {
    #[error("the inbox could not be written; the engine's log has the cause")]
    NotWritten,
    #[error("the inbox is closed after an error, and will be reopened; check the disk")]
    Closed,
    #[error("no stored request has that number")]
    NoSuchRequest,
    #[error("the inbox has a damaged {0} record; restore it from a copy")]
    Damaged(&'static str),
    #[error(
        "{} has format {found}, and this hookmoor reads formats up to {known}; run the newer hookmoor that wrote it",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error(
        "the copy lost track of the inbox, after an I/O error or by falling far behind; try again"
    )]
    CopyLost,
    #[error("the running engine is another version of hookmoor; use the same one for this command")]
    OtherVersion,
    #[error("the inbox's database is away: {0}")]
    Away(String),
    #[error(
        "the inbox's `url` leads to a pooler, through which nodes cannot wake each other; give Postgres's own address"
    )]
    Pooled,
    #[error("another node changed the same records at the same time; try again")]
    Raced,
    #[error("the lease had lapsed")]
    LeaseLost,
    #[error(
        "this inbox is in Postgres, so back it up as you do that database, or with `pg_dump --schema hookmoor_inbox`; `hookmoor export` works too"
    )]
    NoFile,
    #[error("the inbox's storage failed: {0}")]
    Storage(Box<redb::Error>),
}

impl InboxError {
    /// Whether the same call may succeed once the inbox has been reopened, or its database is back.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::NotWritten | Self::Closed | Self::Away(_) | Self::Raced | Self::Storage(_)
        )
    }
}

/// A verified and routed request. The inbox fills in each event's `content.request`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Arrival {
    pub request: PackedRequest,
    pub events: Vec<Event>,
}

/// An event's deliveries, or why it has none.
#[derive(Debug, Default, PartialEq)]
pub struct Routing {
    pub deliveries: Vec<Delivery>,
    pub hold: Option<Hold>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    New,
    Duplicate,
    /// A duplicate whose content differs from the first copy's.
    Clash,
    /// A duplicate of an event that was erased. Nothing of it may be kept, or logged.
    Erased,
}

/// Is told what became of each arrival's events.
pub type Admitted = Box<dyn FnOnce(Vec<Vec<Admission>>) + Send>;

/// The bounds of a claim.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a bound of its own")]
pub struct Ask {
    pub now: Moment,
    pub count: usize,
    /// Of requests. The first is taken whatever its size.
    pub bytes: usize,
    /// Whether a delivery that must run alone will do.
    pub loner: bool,
    /// Whether a replay's deliveries will do.
    pub replay: bool,
    /// Whether retries get the odd place, which in a batch of one is the only place.
    pub timers_first: bool,
    /// Whether a waiting retry holds up its ordering key.
    pub strict_order: bool,
    /// For all nodes together. The caller keeps to it too.
    pub rate: Option<Rate>,
}

pub struct Claim {
    pub lease: Lease,
    /// In the order of arrival.
    pub jobs: Vec<Job>,
    /// When to look again: now if the bounds left work behind, never if nothing else is pending.
    pub next_due: Option<Moment>,
    pub record: HandlerRecord,
}

#[derive(Debug, Default)]
pub struct Settled {
    pub deliveries: Vec<(Seq, Delivery)>,
    pub mark: Option<Mark>,
}

/// All that the inbox keeps about a handler, whether or not the config still names it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HandlerRecord {
    pub paused: bool,
    pub pending: u64,
    /// Of the pending, those that wait for a migration or a grant.
    pub blocked: u64,
    pub dead: u64,
    /// The serial of each lane's latest commit.
    pub marks: BTreeMap<i64, i64>,
    /// The latest few, oldest first.
    pub deploys: Vec<Deploy>,
    /// The last version that was deployed from the config's `module`.
    pub configured: Option<Version>,
}

impl HandlerRecord {
    /// Returns the deploy that it pushes out, if any.
    pub(super) fn add_deploy(&mut self, deploy: Deploy) -> Option<Deploy> {
        const MOST_DEPLOYS: usize = 20;
        if deploy.origin == Origin::Config
            && self.configured.replace(deploy.version) == Some(deploy.version)
        {
            // Nodes that start together each find the module new.
            return None;
        }
        self.deploys.push(deploy);
        (self.deploys.len() > MOST_DEPLOYS).then(|| self.deploys.remove(0))
    }

    pub(super) fn has_version(&self, version: Version) -> bool {
        self.deploys.iter().any(|deploy| deploy.version == version)
    }

    /// What a rollback brings back. Rollbacks undo deploys, so two in a row go two back.
    pub fn previous_version(&self) -> Option<Version> {
        let mut stack: Vec<Version> = Vec::new();
        for deploy in &self.deploys {
            match stack.iter().rposition(|&version| version == deploy.version) {
                Some(at) if deploy.origin == Origin::Rollback || at + 1 == stack.len() => {
                    stack.truncate(at + 1);
                }
                _ => stack.push(deploy.version),
            }
        }
        stack.into_iter().nth_back(1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    pub version: Version,
    pub at: Moment,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Config,
    Command,
    Rollback,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub events: u64,
    pub quarantined: u64,
    /// How far back records go: every event since then has one. Some that are older may have one too.
    pub oldest: Option<Moment>,
    /// What the inbox takes on disk.
    pub file_bytes: u64,
    /// What its records hold, without the pages around them. Postgres does not tell.
    pub live_bytes: Option<u64>,
    pub handlers: BTreeMap<Name, Backlog>,
}

#[derive(Debug, Default)]
pub struct Backlog {
    /// Its `pending` includes what replays have left.
    pub record: HandlerRecord,
    /// When the oldest pending event arrived.
    pub oldest: Option<Moment>,
    /// What its blocked deliveries wait for.
    pub blockers: Vec<String>,
}
