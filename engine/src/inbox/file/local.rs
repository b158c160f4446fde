//! The file as an inbox: writes go to its writers, and reads to other threads.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use actix::Arbiter;
use tokio::sync::oneshot;

use super::intake::Parcel;
use super::leases::Leases;
use super::log_actor::{Accept, InboxLog};
use super::store_actor::{Change, InboxStore, Pace, Write};
use super::{Copying, Reader, Store, Writer, tables};
use crate::data_dir::DataDir;
use crate::event::{Content, Event, Name, Request, Seq, Version};
use crate::inbox::lease::Held;
use crate::inbox::queues::Place;
use crate::inbox::rules::{self, Records, Touches};
use crate::inbox::search::{Search, Tally};
use crate::inbox::{
    Admitted, Arrival, Ask, Bundle, Check, Claim, Deploy, Excerpt, Filter, HandlerRecord,
    InboxError, Lease, Replay, Result, STREAM_BATCH, Settled, Signals, Stretch, Summary, choice,
};
use crate::supervisor::{Supervised, Supervisor};

#[derive(Clone)]
pub struct Local {
    store: Arc<Store>,
    leases: Arc<Leases>,
    log: Supervised<InboxLog>,
    tables: Supervised<InboxStore>,
}

impl Local {
    pub fn open(
        data_dir: &DataDir,
        signals: Arc<Signals>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let store = Arc::new(Store::open(data_dir.inbox(), signals.clone())?);
        let for_actor = store.clone();
        let factory = move || InboxStore::new(for_actor.clone());
        let tables = supervisor.start("InboxStore", &Arbiter::new().handle(), factory);
        let for_actor = (store.clone(), tables.clone());
        let factory = move || InboxLog::new(for_actor.0.clone(), for_actor.1.clone());
        let log = supervisor.start("InboxLog", &Arbiter::new().handle(), factory);
        Ok(Self { store, leases: Arc::new(Leases::new(signals)), log, tables })
    }

    pub fn id(&self) -> u64 {
        self.store.id()
    }

    pub fn problem(&self) -> Option<String> {
        (!self.store.is_open())
            .then(|| "the inbox is closed after an I/O error; check the disk".to_owned())
    }

    pub async fn close(&self) -> Result<()> {
        self.flush().await?;
        self.store.close()
    }

    /// Waits for the writes that are queued.
    pub async fn flush(&self) -> Result<()> {
        self.queue(|_| Ok(())).await
    }

    pub fn accept(
        &self,
        arrivals: Vec<Arrival>,
        admitted: Admitted,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.log.tell(Accept(Parcel { arrivals, admitted }, reply));
        async { answer.await.map_err(|_| InboxError::NotWritten) }
    }

    pub async fn import(&self, bundle: Bundle) -> Result<u64> {
        self.queue(|writer| rules::import(writer, bundle)).await
    }

    pub async fn claim(&self, handler: &Name, ask: Ask) -> Result<(Claim, Vec<Seq>)> {
        let (store, leases, handler) = (self.store.clone(), self.leases.clone(), handler.clone());
        blocking(move || store.claim(&leases, &handler, ask)).await
    }

    pub fn settle(
        &self,
        lease: Lease,
        settled: Settled,
    ) -> impl Future<Output = Result<()>> + use<> {
        // Its ordering keys wait meanwhile, which only a large batch makes up for.
        let pace =
            if settled.deliveries.len() < STREAM_BATCH { Pace::AtOnce } else { Pace::Leisurely };
        let written = self
            .queue_at(pace, move |writer| rules::settle(writer, &lease, settled).map(|()| lease));
        // The lease ends only now, or another claim could find the deliveries still pending.
        async move { written.await.map(drop) }
    }

    pub async fn write<T: Send + 'static>(
        &self,
        Touches { handler, .. }: Touches,
        change: impl FnOnce(&mut dyn Records) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue(move |writer| {
            handler.inspect(|handler| writer.wake(handler));
            change(writer)
        })
        .await
    }

    pub async fn record_deploy(
        &self,
        handler: Name,
        deploy: Deploy,
        module: Arc<[u8]>,
    ) -> Result<()> {
        self.queue(move |writer| writer.record_deploy(&handler, deploy, &module)).await
    }

    pub async fn set_note(&self, name: String, json: Vec<u8>) -> Result<()> {
        self.queue(move |writer| writer.set_note(&name, &json)).await
    }

    pub async fn with_held<T: Send + 'static>(
        &self,
        handler: &Name,
        look: impl FnOnce(&Held) -> T + Send + 'static,
    ) -> Result<T> {
        let held = self.leases.held_by(handler);
        blocking(move || Ok(look(&held.lock()))).await
    }

    pub async fn waits_for_key(
        &self,
        handler: &Name,
        waiting: (Seq, u64),
        strict: bool,
    ) -> Result<bool> {
        let (held, handler) = (self.leases.held_by(handler), handler.clone());
        self.read(move |reader| {
            choice::waits_for_key(reader, &handler, &held.lock(), waiting, strict)
        })
        .await
    }

    pub async fn find(&self, id: String) -> Result<Vec<(Seq, Event)>> {
        self.catch_up().await?;
        let store = self.store.clone();
        blocking(move || store.find(&id)).await
    }

    pub async fn events(&self, seqs: Vec<Seq>) -> Result<Vec<(Seq, Event)>> {
        self.read(|reader| reader.events(seqs)).await
    }

    pub async fn request(&self, id: u64) -> Result<Request> {
        self.read(move |reader| reader.request(id)).await
    }

    pub async fn next_seq(&self) -> Result<Seq> {
        self.catch_up().await?;
        self.read(|reader| Ok(reader.head()?.next_seq)).await
    }

    pub async fn excerpt(
        &self,
        seqs: Range<Seq>,
        wants: impl Fn(&Event, &Content) -> bool + Send + 'static,
    ) -> Result<Excerpt> {
        if seqs.end == Seq::MAX {
            self.catch_up().await?;
        }
        self.read(|reader| reader.excerpt(seqs, wants)).await
    }

    pub async fn search(&self, mut search: Search) -> Result<(Stretch, Search)> {
        if search.before == Seq::MAX {
            self.catch_up().await?;
        }
        self.read(|reader| Ok((reader.search(&mut search)?, search))).await
    }

    pub async fn warm_index(&self) -> Result<()> {
        self.read(Reader::warm_index).await
    }

    pub async fn causes(&self, filter: Filter) -> Result<Vec<Tally>> {
        self.read(move |reader| reader.causes(&filter)).await
    }

    pub async fn queued(&self, places: RangeInclusive<Place>) -> Result<Vec<Seq>> {
        self.catch_up().await?;
        self.read(|reader| reader.page_of(places)).await
    }

    pub async fn first_of_each_blocker(&self, handler: Name) -> Result<Vec<Seq>> {
        self.read(move |reader| tables::first_of_each_blocker(&reader.queues, &handler)).await
    }

    pub async fn handlers(&self) -> Result<BTreeMap<Name, HandlerRecord>> {
        self.read(Reader::handlers).await
    }

    pub async fn replays(&self) -> Result<Vec<Replay>> {
        self.read(Reader::replays).await
    }

    pub async fn module(&self, version: Version) -> Result<Vec<u8>> {
        self.read(move |reader| reader.module(version)).await
    }

    pub async fn note(&self, name: String) -> Result<Option<Vec<u8>>> {
        self.read(move |reader| reader.note(&name)).await
    }

    pub async fn summary(&self) -> Result<Summary> {
        self.catch_up().await?;
        let store = self.store.clone();
        self.read(move |reader| reader.summary(store.file_bytes()?)).await
    }

    pub async fn check(&self, mut check: Check) -> Result<(Check, bool)> {
        self.read(|reader| check.step(reader).map(|more| (check, more))).await
    }

    pub fn copy(&self) -> Result<Copying> {
        Copying::begin(self.store.clone())
    }

    /// For a read that must find every event whose sender has been answered.
    async fn catch_up(&self) -> Result<()> {
        if self.store.is_behind() { self.flush().await } else { Ok(()) }
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || store.read(read)).await
    }

    fn queue<T: Send + 'static, F>(&self, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    {
        self.queue_at(Pace::AtOnce, change)
    }

    /// Queues the change before it returns, so that writes commit in the order of the calls.
    fn queue_at<T, F>(&self, pace: Pace, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let change: Change = Box::new(|writer| {
            let result = change(writer)?;
            Ok(Box::new(|| drop(reply.send(result))))
        });
        self.tables.tell(Write(change, pace));
        async { answer.await.map_err(|_| InboxError::NotWritten) }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| InboxError::Closed)?
}
