//! The inbox: every accepted webhook and its deliveries, on disk.
//!
//! [`Inbox`] is the seam: whole operations, with nothing of redb showing. A write resolves only once
//! it is synced. A failed one may still have reached the disk, so a sender is told 503 and
//! deduplication absorbs the resend.

mod actor;
mod duplicate;
mod lease;
mod replay;
mod requeue;
mod search;
mod store;
mod types;
mod upkeep;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use actix::Arbiter;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use actor::{InboxStore, Write};
pub use lease::Lease;
use lease::Leases;
pub use replay::*;
pub use requeue::*;
pub use search::*;
use store::{Reader, Store, Writer};
pub use types::*;
pub use upkeep::*;

use crate::data_dir::DataDir;
use crate::event::{Name, Request, Seq, Version};
use crate::supervisor::{Supervised, Supervisor};

/// Events that one read or one bulk write covers. A long read makes the file grow, and a long
/// write holds up intake.
const PAGE: usize = 2_000;

#[derive(Clone)]
pub struct Inbox {
    store: Arc<Store>,
    leases: Arc<Leases>,
    actor: Supervised<InboxStore>,
    being_erased: Arc<Mutex<HashSet<Seq>>>,
}

impl Inbox {
    pub fn open(data_dir: &DataDir, supervisor: &Supervisor) -> Result<Self> {
        let store = Arc::new(Store::open(data_dir.inbox())?);
        let leases = Arc::new(Leases::default());
        let parts = (store.clone(), leases.clone());
        let factory = move || InboxStore::new(parts.0.clone(), parts.1.clone());
        let actor = supervisor.start("InboxStore", &Arbiter::new().handle(), factory);
        Ok(Self { store, leases, actor, being_erased: Arc::default() })
    }

    /// Tells this inbox from every other that writes to the same Postgres.
    pub fn id(&self) -> u64 {
        self.store.id()
    }

    /// False from an I/O error until the file has been reopened.
    pub fn is_open(&self) -> bool {
        self.store.is_open()
    }

    /// Waits for earlier writes, then closes the file for good.
    pub async fn close(&self) -> Result<()> {
        self.write(|_| Ok(())).await?;
        self.store.close()
    }

    /// Stores requests and their events, and says what became of each event.
    pub fn accept(
        &self,
        arrivals: Vec<Arrival>,
    ) -> impl Future<Output = Result<Vec<Vec<Admission>>>> + use<> {
        self.write(|writer| arrivals.into_iter().map(|arrival| writer.accept(arrival)).collect())
    }

    /// Resolves with the handlers that may have gained work since it last did.
    pub async fn woken(&self) -> Vec<Name> {
        self.leases.woken().await
    }

    pub fn wake(&self, handler: Name) {
        self.leases.wake([handler]);
    }

    /// Whether any of a handler's deliveries are leased.
    pub fn is_running(&self, handler: &str) -> bool {
        self.leases.any_held(handler)
    }

    /// Leases some of a handler's due deliveries.
    pub async fn claim(&self, handler: Name, ask: Ask) -> Result<Claim> {
        let (store, leases) = (self.store.clone(), self.leases.clone());
        let (claim, in_the_way) = blocking(move || store.claim(&leases, &handler, ask)).await?;
        if !in_the_way.is_empty() {
            let handler = claim.lease.handler.clone();
            self.write(move |writer| writer.put_behind(&handler, &in_the_way, ask.now)).await?;
        }
        Ok(claim)
    }

    /// Whether a pending delivery waits for an earlier one with its ordering key.
    pub async fn waits_for_key(
        &self,
        handler: Name,
        seq: Seq,
        key: String,
        strict: bool,
    ) -> Result<bool> {
        let (store, leases) = (self.store.clone(), self.leases.clone());
        blocking(move || store.waits_for_key(&leases, &handler, seq, &key, strict)).await
    }

    /// Records what became of leased deliveries, and ends the lease. Any left out run again.
    pub fn settle(
        &self,
        lease: Lease,
        settled: Settled,
    ) -> impl Future<Output = Result<()>> + use<> {
        let written = self.write(move |writer| writer.settle(&lease, settled).map(|()| lease));
        async move {
            // The lease ends only now, or another claim could find the deliveries still pending.
            written.await.map(drop)
        }
    }

    /// Gives blocked deliveries a turn: all those with one blocker, or else one for each blocker.
    pub async fn unblock(&self, handler: Name, blocker: Option<String>) -> Result<()> {
        let mut after = Some(0);
        while let Some(from) = after {
            let (handler, blocker) = (handler.clone(), blocker.clone());
            after = self
                .write(move |writer| writer.unblock(&handler, blocker.as_deref(), from))
                .await?;
        }
        Ok(())
    }

    /// Ends an event's quarantine with a new routing. False if it was not quarantined.
    pub fn release(
        &self,
        seq: Seq,
        routing: Routing,
    ) -> impl Future<Output = Result<bool>> + use<> {
        self.write(move |writer| writer.release(seq, routing))
    }

    pub async fn summary(&self) -> Result<Summary> {
        let store = self.store.clone();
        self.read(move |reader| reader.summary(store.file_bytes()?)).await
    }

    pub async fn request(&self, id: u64) -> Result<Request> {
        self.read(move |reader| reader.request(id)).await
    }

    pub async fn handlers(&self) -> Result<BTreeMap<Name, HandlerRecord>> {
        self.read(Reader::handlers).await
    }

    pub async fn set_paused(&self, handler: Name, paused: bool) -> Result<()> {
        self.update_handler(handler, move |record| record.paused = paused).await
    }

    pub async fn module(&self, version: Version) -> Result<Vec<u8>> {
        self.read(move |reader| reader.module(version)).await
    }

    /// Stores a module as the handler's latest.
    pub async fn record_deploy(
        &self,
        handler: Name,
        deploy: Deploy,
        module: Arc<[u8]>,
    ) -> Result<()> {
        self.write(move |writer| writer.record_deploy(&handler, deploy, &module)).await
    }

    /// What some part of the engine has asked to have kept, such as a cursor.
    pub async fn note<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
    ) -> Result<Option<T>> {
        let name = name.to_owned();
        self.read(move |reader| reader.note(&name)).await
    }

    /// Notes are JSON, so their types can gain fields without a new format.
    pub async fn set_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let (name, json) =
            (name.to_owned(), serde_json::to_vec(note).expect("a note is plain data"));
        self.write(move |writer| writer.set_note(&name, &json)).await
    }

    async fn update_handler(
        &self,
        handler: Name,
        change: impl FnOnce(&mut HandlerRecord) + Send + 'static,
    ) -> Result<()> {
        self.write(move |writer| {
            writer.wake(&handler);
            writer.handler(&handler).map(change)
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || store.read(read)).await
    }

    /// Queues the change at once, so that writes commit in the order of the calls.
    fn write<T: Send + 'static, F>(&self, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.actor.tell(Write(Box::new(|writer| {
            let result = change(writer)?;
            Ok(Box::new(|| drop(reply.send(result))))
        })));
        async { answer.await.map_err(|_| InboxError::NotWritten) }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| InboxError::Closed)?
}
