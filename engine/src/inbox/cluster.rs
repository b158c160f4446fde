//! What only an inbox that several nodes share has to tell. With a file, this node is the only one.

use std::time::Duration;

use tokio::sync::watch;

use super::{Backend, Inbox, Result};
use crate::event::Moment;

const LOOK_AT_LEAD_EVERY: Duration = Duration::from_millis(250);

/// A node that uses the inbox, or one of the last that did.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Member {
    pub started_at: Moment,
    pub seen_at: Moment,
    pub is_this: bool,
    pub alive: bool,
    /// It stopped in good order.
    pub signed_off: bool,
    pub receives: bool,
    pub leads: bool,
    /// As Postgres sees it.
    pub address: Option<String>,
    /// What it last published. Empty once it has signed off, or been silent for an hour.
    pub report: Vec<u8>,
}

impl Inbox {
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Shared(_))
    }

    /// The error is why it never will be.
    pub async fn until_open(&self) -> std::result::Result<(), String> {
        match &self.backend {
            Backend::Local(_) => Ok(()),
            Backend::Shared(shared) => shared.until_open().await,
        }
    }

    /// It changes whenever a deploy or a replay may have been made, on any node.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.signals.changes()
    }

    /// Runs `work` whenever this node is the one that does what needs doing only once.
    pub async fn while_leading(&self, work: impl AsyncFn()) {
        let Backend::Shared(shared) = &self.backend else { return work().await };
        let until = async |leading| {
            while shared.leads() != leading {
                tokio::time::sleep(LOOK_AT_LEAD_EVERY).await;
            }
        };
        loop {
            until(true).await;
            tracing::info!("this node now sweeps, prunes and alerts for all");
            // A node that has been frozen must look before it goes on.
            tokio::select! {
                biased;
                () = until(false) => tracing::info!("this node no longer leads"),
                () = work() => return,
            }
        }
    }

    /// Lets the other nodes know something of this one.
    pub fn publish(&self, report: Vec<u8>, receives: bool) {
        if let Backend::Shared(shared) = &self.backend {
            shared.publish(report, receives);
        }
    }

    /// Oldest first.
    pub async fn members(&self) -> Result<Vec<Member>> {
        match &self.backend {
            Backend::Local(_) => Ok(Vec::new()),
            Backend::Shared(shared) => shared.members().await,
        }
    }

    pub(super) fn announce_change(&self) {
        self.signals.change();
        if let Backend::Shared(shared) = &self.backend {
            shared.announce_change();
        }
    }
}
