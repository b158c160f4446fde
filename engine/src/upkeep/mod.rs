//! Upkeep: retention, erasure, backup, compaction, export and import, all while intake goes on.
//!
//! Each works a short page at a time. Those that copy the store take turns.

mod copy;
mod erase;
mod export;
mod finder;
mod import;
mod ledger;
mod needle;
mod progress;
mod prune;
mod record;
mod retention;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

pub use copy::{Compacted, Frames};
pub use erase::{Erased, Listed, Target};
pub use import::Imported;
pub use progress::{Update, Watcher, watched};

use crate::config::LiveConfig;
use crate::event::Moment;
use crate::faults;
use crate::inbox::{Check, Findings, Inbox, InboxError, SharedTurn};

const WAITING_SHOWN_EVERY: Duration = Duration::from_millis(200);

pub struct Upkeep {
    config: LiveConfig,
    inbox: Inbox,
    turns: Arc<Mutex<()>>,
}

/// The sole right, among all nodes, to erase or to copy the store.
type Turn = Arc<(SharedTurn, OwnedMutexGuard<()>)>;

impl Upkeep {
    pub fn new(config: LiveConfig, inbox: Inbox) -> Self {
        Self { config, inbox, turns: Arc::default() }
    }

    /// Runs as long as the engine does.
    pub async fn run(&self) {
        tokio::join!(
            self.finish_erasures(),
            self.keep_pruning(),
            ledger::keep_pruning(&self.config)
        );
    }

    pub async fn verify(&self, watcher: &Watcher) -> anyhow::Result<Findings> {
        let (mut check, mut more) = (Check::new(), true);
        while more {
            (check, more) = self.inbox.check(check).await.map_err(|error| match error {
                // redb trusts its pages, and may panic on a damaged one.
                InboxError::Closed if self.inbox.problem().is_none() => {
                    InboxError::Damaged("table")
                }
                error => error,
            })?;
            watcher.report("checking", check.done, check.total)?;
        }
        if self.has_left_an_erasure().await? {
            check.findings.add("an erasure is unfinished; the engine's log says why".into());
        }
        Ok(check.findings)
    }

    /// One that is owed, and that no node is working on.
    async fn has_left_an_erasure(&self) -> anyhow::Result<bool> {
        let Ok(_here) = self.turns.try_lock() else { return Ok(false) };
        let turn = if self.owes_erasure().await? { self.inbox.try_turn().await? } else { None };
        Ok(turn.is_some() && self.owes_erasure().await?)
    }

    async fn turn(&self, watcher: &Watcher) -> anyhow::Result<Turn> {
        let mut turn = std::pin::pin!(async {
            let here = self.turns.clone().lock_owned().await;
            loop {
                if let Some(everywhere) = self.inbox.try_turn().await? {
                    return Ok(Arc::new((everywhere, here)));
                }
                tokio::time::sleep(WAITING_SHOWN_EVERY).await;
            }
        });
        loop {
            match tokio::time::timeout(WAITING_SHOWN_EVERY, &mut turn).await {
                Ok(turn) => return turn,
                Err(_) => watcher.report("waiting for a backup, compaction or erasure", 0, 1)?,
            }
        }
    }
}

/// The time that lifetimes are measured against, which the tests can move on.
fn now() -> Moment {
    Moment::now() + Duration::from_hours(24 * faults::number("days-later").unwrap_or(0))
}

/// For work that is too long for an async thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
