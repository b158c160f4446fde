//! The inbox: every accepted webhook and its deliveries, in a file or in a Postgres that nodes share.
//!
//! [`Inbox`] is the seam: whole operations, with nothing of either showing. A write resolves only once
//! it is synced. A failed one may still have reached the disk, so a sender is told 503 and
//! deduplication absorbs the resend.
//!
//! What a write does is in `rules`, and what runs next in `choice`. Both inboxes use both.

/// The same call, on whichever inbox it is.
macro_rules! either {
    ($inbox:expr, $it:ident => $call:expr) => {
        match &$inbox.backend {
            $crate::inbox::Backend::Local($it) => $call,
            $crate::inbox::Backend::Shared($it) => $call,
        }
    };
}

mod choice;
mod cluster;
mod encoding;
mod file;
mod integrity;
mod keys;
mod lease;
#[cfg(test)]
mod order_tests;
mod postgres;
mod queues;
mod replay;
mod requeue;
mod rules;
mod search;
mod signals;
mod types;
mod upkeep;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cluster::Member;
use file::Local;
pub use integrity::{Check, Findings};
use lease::Held;
pub use lease::Lease;
use postgres::Shared;
pub use postgres::try_shared;
use queues::{Queue, hash, is_quarantined};
pub use replay::*;
pub use requeue::*;
use rules::{Records, Touches};
pub use search::*;
use signals::Signals;
pub use types::*;
pub use upkeep::*;

use crate::data_dir::DataDir;
use crate::event::{Name, Request, Seq, Version};
use crate::runner::Database;
use crate::supervisor::Supervisor;

/// Events that one read or one bulk write covers. A long read makes the file grow, and a long
/// write holds up intake.
const PAGE: usize = 2_000;
/// A batch this large means a steady stream, for which waiting a moment makes larger transactions.
pub const STREAM_BATCH: usize = 24;
const LOOK_AT_LEASES_EVERY: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct Inbox {
    backend: Backend,
    signals: Arc<Signals>,
    being_erased: Arc<Mutex<HashSet<Seq>>>,
}

#[derive(Clone)]
enum Backend {
    Local(Local),
    Shared(Shared),
}

impl Inbox {
    pub fn in_file(data_dir: &DataDir, supervisor: &Supervisor) -> Result<Self> {
        let signals = Arc::<Signals>::default();
        let backend = Backend::Local(Local::open(data_dir, signals.clone(), supervisor)?);
        Ok(Self { backend, signals, being_erased: Arc::default() })
    }

    /// `processes` is whether this node runs handlers.
    pub fn in_postgres(database: Arc<Database>, processes: bool, supervisor: &Supervisor) -> Self {
        let signals = Arc::<Signals>::default();
        let backend =
            Backend::Shared(Shared::open(database, processes, signals.clone(), supervisor));
        Self { backend, signals, being_erased: Arc::default() }
    }

    /// Tells this inbox from every other that writes to the same Postgres.
    pub fn id(&self) -> u64 {
        either!(self, it => it.id())
    }

    /// Why it cannot be written now, if it cannot.
    pub fn problem(&self) -> Option<String> {
        either!(self, it => it.problem())
    }

    /// Waits for earlier writes, then closes it for good.
    pub async fn close(&self) -> Result<()> {
        either!(self, it => it.close().await)
    }

    /// Stores requests and their events. `admitted` may be told a moment after they are durable, and
    /// after a failure not at all.
    pub fn accept(
        &self,
        arrivals: Vec<Arrival>,
        admitted: Admitted,
    ) -> impl Future<Output = Result<()>> + use<> {
        self.signals.count_requests(arrivals.len());
        match &self.backend {
            Backend::Local(local) => local.accept(arrivals, admitted).left_future(),
            Backend::Shared(shared) => shared.accept(arrivals).map_ok(admitted).right_future(),
        }
    }

    /// By this node, since it started.
    pub fn requests_accepted(&self) -> u64 {
        self.signals.requests()
    }

    /// Resolves with the handlers that may have gained work since it last did.
    pub async fn woken(&self) -> Vec<Name> {
        self.signals.woken().await
    }

    pub fn wake(&self, handler: Name) {
        self.signals.wake([handler]);
    }

    /// Leases some of a handler's due deliveries.
    pub async fn claim(&self, handler: Name, ask: Ask) -> Result<Claim> {
        let (claim, in_the_way) = either!(self, it => it.claim(&handler, ask).await)?;
        if !in_the_way.is_empty() {
            let touches = Touches { events: in_the_way.clone(), ..Touches::handler(&handler) };
            self.write(touches, move |records| {
                rules::put_behind(records, &handler, &in_the_way, ask.now)
            })
            .await?;
        }
        Ok(claim)
    }

    /// Records what became of leased deliveries, and ends the lease. Any left out run again.
    pub fn settle(
        &self,
        lease: Lease,
        settled: Settled,
    ) -> impl Future<Output = Result<()>> + use<> {
        match self.backend.clone() {
            Backend::Local(local) => local.settle(lease, settled).left_future(),
            Backend::Shared(shared) => {
                async move { shared.settle(lease, settled).await }.right_future()
            }
        }
    }

    /// Returns once none of a handler's deliveries is leased.
    pub async fn until_still(&self, handler: &Name) -> Result<()> {
        self.until_leases(handler, |held| held.len() == 0).await
    }

    /// Whether a pending delivery waits for an earlier one with its ordering key.
    pub async fn waits_for_key(
        &self,
        handler: Name,
        seq: Seq,
        key: String,
        strict: bool,
    ) -> Result<bool> {
        either!(self, it => it.waits_for_key(&handler, (seq, hash(&key)), strict).await)
    }

    /// Gives blocked deliveries a turn: all those with one blocker, or else one for each blocker.
    pub async fn unblock(&self, handler: Name, blocker: Option<String>) -> Result<()> {
        let (rank, mut next) = (blocker.as_deref().map(hash), Some(0));
        while let Some(from) = next {
            let seqs = match rank {
                None => either!(self, it => it.first_of_each_blocker(handler.clone()).await),
                Some(rank) => {
                    let [first, last] =
                        [from, Seq::MAX].map(|seq| Queue::Blocked.place(&handler, rank, seq));
                    either!(self, it => it.queued(first..=last).await)
                }
            }?;
            next = seqs.get(PAGE - 1).map(|last| last + 1);
            let handler = handler.clone();
            let touches = Touches::events(seqs.clone());
            self.write(touches, move |records| {
                rules::unblock(records, &handler, &seqs, rank.is_none())
            })
            .await?;
        }
        Ok(())
    }

    /// Gives events that are still quarantined a new routing.
    pub async fn release(&self, routings: Vec<(Seq, Routing)>) -> Result<()> {
        self.write(Touches::events(routings.iter().map(|it| it.0).collect()), |records| {
            routings.into_iter().try_for_each(|(seq, Routing { deliveries, hold })| {
                records.edit(seq, |event| {
                    if is_quarantined(event) {
                        (event.deliveries, event.hold) = (deliveries, hold);
                    }
                })
            })
        })
        .await
    }

    pub async fn summary(&self) -> Result<Summary> {
        // Replays first: what one has left can only have run since, and not the other way round.
        let replays = self.replays().await?;
        let mut summary = either!(self, it => it.summary().await)?;
        for replay in replays {
            summary.handlers.entry(replay.handler.clone()).or_default().record.pending +=
                replay.left();
        }
        Ok(summary)
    }

    pub async fn request(&self, id: u64) -> Result<Request> {
        either!(self, it => it.request(id).await)
    }

    pub async fn handlers(&self) -> Result<BTreeMap<Name, HandlerRecord>> {
        either!(self, it => it.handlers().await)
    }

    pub async fn set_paused(&self, handler: Name, paused: bool) -> Result<()> {
        self.update_handler(handler, move |record| record.paused = paused).await
    }

    pub async fn module(&self, version: Version) -> Result<Vec<u8>> {
        let module = either!(self, it => it.module(version).await)?;
        (Version::of(&module) == version).then_some(module).ok_or(InboxError::Damaged("module"))
    }

    /// Stores a module as the handler's latest.
    pub async fn record_deploy(
        &self,
        handler: Name,
        deploy: Deploy,
        module: Arc<[u8]>,
    ) -> Result<()> {
        either!(self, it => it.record_deploy(handler, deploy, module).await)
            .map(|()| self.announce_change())
    }

    /// What some part of the engine has asked to have kept, such as a cursor.
    pub async fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json = either!(self, it => it.note(name.to_owned()).await)?;
        json.map(|json| serde_json::from_slice(&json))
            .transpose()
            .map_err(|_| InboxError::Damaged("note"))
    }

    /// Notes are JSON, so their types can gain fields without a new format.
    pub async fn set_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(note).expect("a note is plain data");
        either!(self, it => it.set_note(name.to_owned(), json).await)
    }

    async fn update_handler(
        &self,
        handler: Name,
        change: impl FnOnce(&mut HandlerRecord) + Send + 'static,
    ) -> Result<()> {
        self.write(Touches::handler(&handler), move |records| records.handler(&handler).map(change))
            .await
    }

    async fn until_leases(
        &self,
        handler: &Name,
        holds: impl Fn(&Held) -> bool + Clone + Send + 'static,
    ) -> Result<()> {
        while !either!(self, it => it.with_held(handler, holds.clone()).await)? {
            tokio::time::sleep(LOOK_AT_LEASES_EVERY).await;
        }
        Ok(())
    }

    async fn write<T: Send + 'static>(
        &self,
        touches: Touches,
        change: impl FnOnce(&mut dyn Records) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        either!(self, it => it.write(touches, change).await)
    }
}
