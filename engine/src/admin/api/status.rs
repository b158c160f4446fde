//! How the engine is.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::event::{Moment, Name};
pub use crate::nodes::NodeStatus;
use crate::sweep;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// Stored events.
    pub events: u64,
    /// Deliveries.
    pub pending: u64,
    pub dead: u64,
    /// Events.
    pub quarantined: u64,
    /// Why intake answers 503, if it does.
    pub intake_problem: Option<String>,
    pub disk_free_bytes: Option<u64>,
    /// Intake stops when no more than this is free.
    pub disk_reserve_bytes: Option<u64>,
    /// What the inbox takes on disk.
    pub file_bytes: u64,
    /// What its records hold. Postgres does not tell.
    pub live_bytes: Option<u64>,
    /// Every event since then has a record.
    pub records_since: Option<Moment>,
    /// When the oldest pending event arrived.
    pub oldest_pending: Option<Moment>,
    pub version: String,
    pub started_at: Moment,
    /// The latest times when the engine was away, newest first.
    pub not_listening: Vec<Gap>,
    pub databases: Vec<DatabaseStatus>,
    pub sources: Vec<SourceStatus>,
    pub handlers: Vec<HandlerStatus>,
    /// Of the sources that are swept.
    pub sweeps: Vec<sweep::Status>,
    /// Empty unless the inbox is in Postgres.
    pub nodes: Vec<NodeStatus>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DatabaseStatus {
    #[schema(value_type = String)]
    pub name: Name,
    pub up: bool,
    pub down_since: Option<Moment>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SourceStatus {
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub provider: Name,
    pub secrets: Vec<SecretStatus>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretStatus {
    pub fingerprint: String,
    pub expires: Option<Moment>,
    /// Since the engine started.
    pub last_matched: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HandlerStatus {
    #[schema(value_type = String)]
    pub name: Name,
    /// None once it has left the config.
    #[schema(value_type = Option<String>)]
    pub source: Option<Name>,
    pub version: Option<String>,
    pub paused: bool,
    pub pending: u64,
    pub blocked: u64,
    pub dead: u64,
    pub oldest_pending: Option<Moment>,
    /// Everything that holds its deliveries up.
    pub waiting_for: Vec<String>,
    /// Why its last change of module was refused.
    pub refused: Option<String>,
}

/// A time when the engine was not listening. `from` is when it was last known to be.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub from: Moment,
    pub to: Moment,
    pub cause: GapCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    Stopped,
    /// It was killed, or its machine went down.
    Crashed,
    /// The inbox came without the engine's notes, as a restored one does.
    Unknown,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct PulseQuery {
    /// How far back, up to 60.
    pub minutes: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Pulse {
    pub now: Moment,
    /// Oldest first. They start with the engine.
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Point {
    /// When its span of time ended.
    pub at: Moment,
    pub seconds: usize,
    /// Events stored.
    pub received: u64,
    /// Deliveries that ended well.
    pub finished: u64,
    /// Attempts.
    pub failed: u64,
    /// From an event's arrival to its delivery's commit.
    pub median_ms: Option<u64>,
    pub p99_ms: Option<u64>,
    /// The most deliveries that were waiting.
    pub pending: u64,
}
