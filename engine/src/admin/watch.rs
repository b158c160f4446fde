//! What the engine remembers of its own running: when it was away, and the last hour's pace.

mod history;
mod listening;

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::MissedTickBehavior;

use super::Admin;
use super::api::Gap;
use crate::event::{Moment, Seq};
use crate::inbox::{self, Filter};
use history::History;
use listening::{Listening, gaps_between};

const WARM_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Watch {
    pub(super) history: Mutex<History>,
    listening: OnceCell<Listening>,
}

impl Admin {
    /// Runs as long as the engine listens. It syncs nothing, so an idle engine stays nearly idle.
    pub async fn keep_watch(&self) {
        let warm = async {
            loop {
                // If the inbox cannot be read, its own log says so.
                let _ = self.inbox.warm_index().await;
                tokio::time::sleep(WARM_EVERY).await;
            }
        };
        tokio::join!(self.beat(), warm);
    }

    async fn beat(&self) {
        let mut beats = tokio::time::interval(Duration::from_secs(1));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (listening, mut pending) = (self.listening().await, 0);
        loop {
            beats.tick().await;
            listening.beat().await;
            if let Ok(summary) = self.inbox.summary().await {
                pending = summary.handlers.values().map(|backlog| backlog.record.pending).sum();
            }
            let others = self.nodes.ask(|node, it| [(node.started_at, it.seconds.clone())]);
            self.watch.history.lock().add(Moment::now(), self.series.pulse.take(), others, pending);
        }
    }

    /// The engine has stopped listening, in good order.
    pub async fn sign_off(&self) {
        self.listening().await.sign_off();
    }

    /// When no node was listening, newest first.
    pub(super) async fn gaps(&self) -> inbox::Result<Vec<Gap>> {
        if self.inbox.is_shared() {
            return Ok(gaps_between(&self.inbox.members().await?));
        }
        Ok(self.listening().await.gaps.clone())
    }

    pub(super) async fn listening(&self) -> &Listening {
        let start = async || {
            if self.inbox.is_shared() {
                return Listening::among_others(Moment::now());
            }
            let newest = self.inbox.search(Filter::default(), Seq::MAX, 1).await.ok();
            let last_event = newest.and_then(|mut found| found.pop()).map(|it| it.1.received_at);
            Listening::start(&self.config.load().fixed.data_dir, last_event, Moment::now())
        };
        self.watch.listening.get_or_init(start).await
    }
}
