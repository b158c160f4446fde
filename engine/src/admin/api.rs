//! The admin API's documents, which the server writes and the CLI reads.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::event::{Moment, Name, Outcome, Seq};
pub use crate::inbox::Standing;
pub use crate::rejections::Rejection;

/// What a running engine leaves in its data folder, so that commands can find it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Addresses {
    pub intake: SocketAddr,
    pub admin: SocketAddr,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub error: String,
}

#[derive(Debug, Serialize, Deserialize)]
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
    pub databases: Vec<DatabaseStatus>,
    pub sources: Vec<SourceStatus>,
    pub handlers: Vec<HandlerStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DatabaseStatus {
    pub name: Name,
    pub up: bool,
    pub down_since: Option<Moment>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: Name,
    pub provider: Name,
    pub secrets: Vec<SecretStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretStatus {
    pub fingerprint: String,
    pub expires: Option<Moment>,
    /// Since the engine started.
    pub last_matched: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HandlerStatus {
    pub name: Name,
    /// None once it has left the config.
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

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventQuery {
    pub source: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub handler: Option<String>,
    pub state: Option<Standing>,
    /// `/pointer=pattern`.
    #[serde(rename = "where")]
    pub field: Option<String>,
    /// The `seq` of the last event of the previous page.
    pub before: Option<Seq>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventId {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub source: Name,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: Standing,
    /// Why it is filtered or quarantined.
    pub reason: Option<String>,
    pub seq: Seq,
    pub received_at: Moment,
    pub ordering_key: Option<String>,
    /// For `/api/requests/{request}/body`.
    pub request: u64,
    pub duplicates: u32,
    pub last_duplicate_at: Option<Moment>,
    pub clashes: Vec<Clash>,
    pub deliveries: Vec<Delivery>,
    /// Only when looked up by id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
}

/// A later copy with other content.
#[derive(Debug, Serialize, Deserialize)]
pub struct Clash {
    pub received_at: Moment,
    pub request: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub handler: Name,
    pub state: Standing,
    pub next_attempt_at: Option<Moment>,
    pub waiting_for: Vec<String>,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub at: Moment,
    pub micros: u64,
    pub version: String,
    pub outcome: Outcome,
    pub detail: String,
}

/// Names one event or says `all`, so that an empty document does nothing by accident.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    pub id: Option<String>,
    #[serde(default)]
    pub all: bool,
    pub handler: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Retried {
    pub retried: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub id: Option<String>,
    #[serde(default)]
    pub all: bool,
    pub source: Option<String>,
    /// Lets events through that still fail their schema.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Released {
    pub released: u64,
    pub still_quarantined: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Paused {
    pub handler: Name,
    pub paused: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Deployed {
    pub handler: Name,
    pub version: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    pub sources: usize,
    pub handlers: usize,
}
