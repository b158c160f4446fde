//! What goes into the inbox's operations, and what comes out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Lease;
use crate::event::{
    Delivery, Event, Hold, Job, Mark, Moment, Name, PackedRequest, Seq, State, Version,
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
    #[error("the inbox's storage failed: {0}")]
    Storage(Box<redb::Error>),
}

/// A verified and routed request. The inbox fills in each event's `content.request`.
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
}

/// The bounds of a claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ask {
    pub now: Moment,
    pub count: usize,
    /// Of requests. The first is taken whatever its size.
    pub bytes: usize,
    /// Whether a delivery that must run alone will do.
    pub loner: bool,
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

/// Deliveries to queue again.
#[derive(Debug)]
pub enum Selection {
    /// A handler's dead ones.
    Dead { handler: Name },
    /// The dead ones of the events with a provider's id.
    DeadOf { id: String, handler: Option<Name> },
    /// Those that went out after each lane's surviving serial. A lane is one handler's.
    Lost { surviving: BTreeMap<i64, i64> },
}

impl Selection {
    pub(super) fn includes(&self, delivery: &Delivery) -> bool {
        match (self, &delivery.state) {
            (Self::Dead { handler }, State::Dead) => *handler == delivery.handler,
            (Self::DeadOf { handler, .. }, State::Dead) => {
                handler.as_ref().is_none_or(|handler| *handler == delivery.handler)
            }
            (
                Self::Lost { surviving, .. },
                State::Done(Some(mark)) | State::Skipped(Some(mark)),
            ) => surviving.get(&mark.lane).is_some_and(|&serial| mark.serial > serial),
            _ => false,
        }
    }
}

/// An event's state in a word. With several deliveries, the one that most needs attention decides.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Dead,
    Pending,
    Done,
    Skipped,
    Quarantined,
    Filtered,
    Unrouted,
}

impl Standing {
    pub fn of_delivery(delivery: &Delivery) -> Self {
        match delivery.state {
            State::Dead => Self::Dead,
            State::Pending(_) => Self::Pending,
            State::Done(_) => Self::Done,
            State::Skipped(_) => Self::Skipped,
        }
    }

    pub fn of(event: &Event) -> Self {
        let worst = event.deliveries.iter().map(Self::of_delivery).min();
        worst.unwrap_or(match event.hold {
            Some(Hold::Quarantined(_)) => Self::Quarantined,
            Some(Hold::Filtered(_)) => Self::Filtered,
            None => Self::Unrouted,
        })
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    pub source: Option<String>,
    pub kind: Option<WildMatch>,
    pub handler: Option<String>,
    /// The handler's delivery's, if a handler is named.
    pub standing: Option<Standing>,
    /// A JSON pointer, and what its value must match. It takes reading the body.
    pub field: Option<(String, WildMatch)>,
}

impl Filter {
    pub(super) fn matches(&self, event: &Event) -> bool {
        let standing = match &self.handler {
            Some(handler) => event.delivery(handler).map(Standing::of_delivery),
            None => Some(Standing::of(event)),
        };
        standing.is_some_and(|standing| self.standing.is_none_or(|wanted| wanted == standing))
            && self.source.as_ref().is_none_or(|source| **source == *event.source)
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind))
    }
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    pub version: Version,
    pub at: Moment,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Config,
    Command,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub events: u64,
    pub quarantined: u64,
    pub handlers: BTreeMap<Name, Backlog>,
}

#[derive(Debug, Default)]
pub struct Backlog {
    pub record: HandlerRecord,
    /// When the oldest pending event arrived.
    pub oldest: Option<Moment>,
    /// What its blocked deliveries wait for.
    pub blockers: Vec<String>,
}
