//! Refused requests: counted, logged, and the latest kept in memory. None reaches the inbox's writer.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::event::{Moment, Name};

/// For each source, so that a scanner's flood does not push out the refusals that matter.
const KEPT: usize = 5_000;
const LISTED: usize = 200;
const LOGGED_EACH_SECOND: u32 = 100;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Rejection {
    pub at: Moment,
    #[schema(value_type = Option<String>)]
    pub source: Option<Name>,
    pub status: u16,
    pub reason: String,
    /// The cause and the remedy. The sender is never told.
    pub detail: String,
    #[schema(value_type = Option<String>)]
    pub peer: Option<IpAddr>,
    /// Only where it led to no source. It may hold a token, so it is not logged.
    pub path: Option<String>,
    /// The events that it claimed to hold. Nothing has proved them.
    pub ids: Vec<String>,
}

#[derive(Default)]
pub struct Rejections(Mutex<State>);

#[derive(Default)]
struct State {
    latest: BTreeMap<Option<Name>, VecDeque<Rejection>>,
    second: u64,
    this_second: u32,
}

impl Rejections {
    pub fn record(&self, rejection: Rejection) {
        let Rejection { at, source, status, reason, detail, peer, ids, .. } = &rejection;
        let source = source.as_deref();
        metrics::counter!("webhooks_rejected_total", "source" => source.unwrap_or("").to_owned(), "reason" => reason.clone())
            .increment(1);

        let mut state = self.0.lock();
        let second = at.millis() / 1000;
        state.this_second = if state.second == second { state.this_second + 1 } else { 1 };
        state.second = second;
        if state.this_second <= LOGGED_EACH_SECOND {
            tracing::warn!(
                claimed_id = ids.first(),
                source,
                status,
                reason,
                detail,
                peer = peer.map(|peer| peer.to_string()),
                "refused a request"
            );
        } else if state.this_second == LOGGED_EACH_SECOND + 1 {
            tracing::warn!(
                "over {LOGGED_EACH_SECOND} refusals in a second; the rest are only counted"
            );
        }
        let latest = state.latest.entry(rejection.source.clone()).or_default();
        latest.truncate(KEPT - 1);
        latest.push_front(rejection);
    }

    /// Newest first.
    pub fn latest(&self) -> Vec<Rejection> {
        self.newest(|_| true)
    }

    /// Those that claimed to hold an event, newest first.
    pub fn claiming(&self, id: &str) -> Vec<Rejection> {
        self.newest(|rejection| rejection.ids.iter().any(|claimed| claimed == id))
    }

    fn newest(&self, wanted: impl Fn(&&Rejection) -> bool) -> Vec<Rejection> {
        let state = self.0.lock();
        let all = state.latest.values().flat_map(|kept| kept.iter().filter(&wanted).take(LISTED));
        let mut all: Vec<_> = all.cloned().collect();
        drop(state);
        all.sort_by_key(|rejection| std::cmp::Reverse(rejection.at));
        all
    }
}
