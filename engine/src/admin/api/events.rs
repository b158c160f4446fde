//! Events, and what became of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Gap, Rejection, Standing};
use crate::event::{Moment, Name, Outcome, Seq};

/// "Did we get it?", in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Applied,
    Waiting,
    Dead,
    Dismissed,
    Skipped,
    Filtered,
    Unrouted,
    Quarantined,
    Expired,
    Erased,
    Refused,
    NoRecord,
}

/// All that is known of a provider's id.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub id: String,
    /// Of the first event, if there is any.
    pub answer: Fate,
    pub summary: String,
    /// Every source's.
    pub events: Vec<Event>,
    /// Refused requests that claimed the id, newest first.
    pub refusals: Vec<Rejection>,
    /// Every event since then has a record.
    pub records_since: Option<Moment>,
    pub not_listening: Vec<Gap>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    #[schema(value_type = String)]
    pub source: Name,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: Standing,
    pub answer: Fate,
    /// The answer as a sentence.
    pub summary: String,
    /// Why it is filtered or quarantined.
    pub reason: Option<String>,
    pub seq: Seq,
    pub received_at: Moment,
    pub ordering_key: Option<String>,
    /// A sweep fetched it, since no webhook had brought it.
    pub swept: bool,
    /// When its body expired or was erased.
    pub gone_at: Option<Moment>,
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
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Clash {
    pub received_at: Moment,
    pub request: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    #[schema(value_type = String)]
    pub handler: Name,
    pub state: Standing,
    /// What it has in common with others, if it is dead or was dismissed.
    pub cause: Option<String>,
    pub next_attempt_at: Option<Moment>,
    pub waiting_for: Vec<String>,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub number: u32,
    pub at: Moment,
    pub micros: u64,
    pub version: String,
    pub outcome: Outcome,
    pub detail: String,
}

/// A line of a search as it streams.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FoundEvents)]
pub struct Found {
    pub events: Vec<Event>,
    /// How many events, at most, are still to be looked at.
    pub left: u64,
    /// How far back in time it has got.
    pub reached: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeadLetters {
    /// The largest first.
    pub causes: Vec<Cause>,
    /// How many smaller ones were left out.
    pub more: usize,
}

/// One handler's dead deliveries that failed alike.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    /// For the filter of that name.
    pub cause: String,
    #[schema(value_type = String)]
    pub handler: Name,
    pub count: u64,
    /// Their last error, with an ellipsis for each value in it.
    pub reason: String,
    /// When the oldest event and the newest arrived.
    pub first_at: Moment,
    pub last_at: Moment,
    /// The newest one's id.
    pub example: String,
}
