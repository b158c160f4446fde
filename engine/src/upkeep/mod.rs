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
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

pub use copy::{Compacted, Frames};
pub use erase::{Erased, Target};
pub use import::Imported;
pub use progress::{Update, Watcher, watched};

use crate::config::LiveConfig;
use crate::event::Moment;
use crate::faults;
use crate::inbox::{Check, Findings, Inbox, InboxError};

const WAITING_SHOWN_EVERY: Duration = Duration::from_millis(200);

pub struct Upkeep {
    config: LiveConfig,
    inbox: Inbox,
    turns: Arc<Mutex<()>>,
    /// An import has added events that are older than their place in the order of arrival.
    backdated: AtomicBool,
}

/// The sole right to copy the store.
type Turn = Arc<OwnedMutexGuard<()>>;

impl Upkeep {
    pub fn new(config: LiveConfig, inbox: Inbox) -> Self {
        Self { config, inbox, turns: Arc::default(), backdated: AtomicBool::new(false) }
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
        if self.turns.try_lock().is_ok() && self.owes_erasure().await? {
            check.findings.add("an erasure is unfinished; the engine's log says why".into());
        }
        Ok(check.findings)
    }

    async fn turn(&self, watcher: &Watcher) -> anyhow::Result<Turn> {
        let mut turn = std::pin::pin!(self.turns.clone().lock_owned());
        loop {
            match tokio::time::timeout(WAITING_SHOWN_EVERY, &mut turn).await {
                Ok(turn) => return Ok(Arc::new(turn)),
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
