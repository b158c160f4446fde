//! Replays, as the inbox keeps them.
//!
//! A replay changes no event until that has run. It only names the next few, so cancelling it leaves
//! nothing to undo. Each runs under the replay's generation, which the ledger admits once.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::store::Reader;
use super::{Inbox, Result};
use crate::event::{Event, Moment, Name, Rate, Seq};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// Also its generation in the ledger. The handlers of one command share it.
    pub id: u32,
    pub handler: Name,
    pub scope: Scope,
    pub rate: Option<Rate>,
    pub started_at: Moment,
    /// The events that it has yet to look at.
    pub ahead: Range<Seq>,
    /// Those that it has chosen, and that have not run.
    pub due: BTreeSet<Seq>,
    /// What was counted at its start.
    pub total: u64,
    pub ran: u64,
    /// Of those that ran, the ones that went on to a retry, a wait or the dead letters.
    pub failed: u64,
    pub state: ReplayState,
}

impl Replay {
    /// The inbox gives it its id.
    pub fn new(
        handler: Name,
        scope: Scope,
        rate: Option<Rate>,
        ahead: Range<Seq>,
        total: u64,
    ) -> Self {
        Self {
            id: 0,
            handler,
            scope,
            rate,
            started_at: Moment::now(),
            ahead,
            due: BTreeSet::new(),
            total,
            ran: 0,
            failed: 0,
            state: ReplayState::Running,
        }
    }

    pub fn left(&self) -> u64 {
        match self.state {
            // Its count can fall short, since deliveries that were pending then may have ended.
            ReplayState::Running => self.total.saturating_sub(self.ran).max(1),
            ReplayState::Finished | ReplayState::Cancelled => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayState {
    Running,
    Finished,
    Cancelled,
}

/// Which of a handler's events a replay takes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// A pattern.
    pub kind: Option<String>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    /// The start of the version that last ran.
    pub version: Option<String>,
    /// Whether it takes events that the handler never had.
    pub backfill: bool,
}

impl Inbox {
    /// Oldest first.
    pub async fn replays(&self) -> Result<Vec<Replay>> {
        self.read(Reader::replays).await
    }

    /// Stores replays under one new id, and returns them.
    pub async fn start_replays(&self, replays: Vec<Replay>) -> Result<Vec<Replay>> {
        self.write(|writer| writer.start_replays(replays)).await
    }

    /// Makes more events due, and finishes the replay once none is due or ahead. Returns it as it then is.
    pub async fn feed_replay(
        &self,
        replay: &Replay,
        due: Vec<Seq>,
        next: Seq,
    ) -> Result<Option<Replay>> {
        let (handler, id) = (replay.handler.clone(), replay.id);
        self.write(move |writer| writer.feed_replay(&handler, id, due, next)).await
    }

    /// Deliveries that are running still finish.
    pub async fn cancel_replay(&self, replay: &Replay) -> Result<Option<Replay>> {
        let (handler, id) = (replay.handler.clone(), replay.id);
        self.write(move |writer| writer.cancel_replay(&handler, id)).await
    }

    /// Returns once none of a cancelled replay's deliveries is running.
    pub async fn until_replay_is_still(&self, replay: &Replay) {
        while self.leases.held_by(&replay.handler).lock().has_replay(replay.id) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Whether retention or an erasure has removed the next event that it waits for.
    pub async fn is_overtaken(&self, replay: &Replay) -> Result<bool> {
        let Some(&first) = replay.due.first() else { return Ok(false) };
        self.read(move |reader| Ok(reader.replayable(first)?.is_none())).await
    }

    /// Every event that is stored now lies in this range.
    pub async fn span(&self) -> Result<Range<Seq>> {
        self.read(Reader::span).await
    }

    /// A page of the events in a range, oldest first.
    pub async fn events_in(&self, range: Range<Seq>) -> Result<Vec<(Seq, Event)>> {
        self.read(|reader| reader.events_in(range)).await
    }
}
