//! Replays, as the inbox keeps them.
//!
//! A replay changes no event until that has run. It only names the next few, so cancelling it leaves
//! nothing to undo. Each runs under the replay's generation, which the ledger admits once.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rules::{self, Touches};
use super::{Inbox, Result};
use crate::event::{Moment, Name, Rate, Seq};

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

/// What a replay is told, to go on with.
pub struct Feeding {
    pub due: Vec<Seq>,
    /// Where choosing goes on from.
    pub next: Seq,
    /// Due, but retention or an erasure has removed them, and so no claim takes them.
    pub overtaken: BTreeSet<Seq>,
}

impl Inbox {
    /// Oldest first.
    pub async fn replays(&self) -> Result<Vec<Replay>> {
        let mut replays = either!(self, it => it.replays().await)?;
        replays.sort_by(|a, b| (a.id, &a.handler).cmp(&(b.id, &b.handler)));
        Ok(replays)
    }

    /// Stores replays under one new id, and returns them.
    pub async fn start_replays(&self, replays: Vec<Replay>) -> Result<Vec<Replay>> {
        let started = self.write(Touches::default().with_replays(), |records| {
            rules::start_replays(records, replays)
        });
        started.await.inspect(|_| self.announce_change())
    }

    /// Makes more events due, and finishes the replay once none is due or ahead. Returns it as it then is.
    pub async fn feed_replay(&self, replay: &Replay, feeding: Feeding) -> Result<Option<Replay>> {
        let (handler, id) = (replay.handler.clone(), replay.id);
        let touches = Touches::handler(&handler).with_replays();
        self.write(touches, move |records| rules::feed_replay(records, &handler, id, feeding)).await
    }

    /// Returns once those of its deliveries that were running have finished.
    pub async fn cancel_replay(&self, replay: &Replay) -> Result<()> {
        let (handler, id) = (replay.handler.clone(), replay.id);
        let touches = Touches::handler(&handler).with_replays();
        self.write(touches, move |records| rules::cancel_replay(records, &handler, id)).await?;
        self.until_leases(&replay.handler, move |held| !held.has_replay(id)).await
    }

    pub async fn overtaken(&self, replay: &Replay) -> Result<BTreeSet<Seq>> {
        let mut overtaken = replay.due.clone();
        for (seq, event) in
            either!(self, it => it.events(overtaken.iter().copied().collect()).await)?
        {
            if event.gone.is_none() {
                overtaken.remove(&seq);
            }
        }
        Ok(overtaken)
    }
}
