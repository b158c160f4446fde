//! Questions put to one snapshot of the store. None reads more than a page of events.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata,
};

use super::tables::{self, Head, Part};
use crate::event::{Event, Name, Request, Seq, State, Version};
use crate::inbox::encoding::{decode, decode_event};
use crate::inbox::queues::{Place, Queue};
use crate::inbox::{Backlog, HandlerRecord, InboxError, PAGE, Replay, Result, Summary};

pub struct Reader {
    pub(super) transaction: ReadTransaction,
    pub(super) events: ReadOnlyTable<Seq, &'static [u8]>,
    pub(super) requests: ReadOnlyTable<Part, &'static [u8]>,
    pub(super) queues: ReadOnlyTable<Place, ()>,
}

impl Reader {
    pub(super) fn new(database: &impl ReadableDatabase) -> Result<Self> {
        let transaction = database.begin_read()?;
        Ok(Self {
            events: transaction.open_table(tables::EVENTS)?,
            requests: transaction.open_table(tables::REQUESTS)?,
            queues: transaction.open_table(tables::QUEUES)?,
            transaction,
        })
    }

    pub(super) fn head(&self) -> Result<Head> {
        tables::head(&self.transaction.open_table(tables::META)?)
    }

    pub(super) fn event(&self, seq: Seq) -> Result<Event> {
        tables::event(&self.events, seq)
    }

    /// `None` if retention has removed it.
    pub(super) fn event_if_kept(&self, seq: Seq) -> Result<Option<Event>> {
        tables::event_if_kept(&self.events, seq)
    }

    pub(super) fn events_from(
        &self,
        from: Seq,
    ) -> Result<impl Iterator<Item = Result<(Seq, Event)>>> {
        Ok(self.events.range(from..)?.map(|entry| {
            let (seq, bytes) = entry?;
            Ok((seq.value(), decode_event(bytes.value())?))
        }))
    }

    pub fn request(&self, id: u64) -> Result<Request> {
        match &tables::blob(&self.requests, id)?[..] {
            [] => Err(InboxError::NoSuchRequest),
            packed => Request::unpack(packed).ok_or(InboxError::Damaged("request")),
        }
    }

    pub fn module(&self, version: Version) -> Result<Vec<u8>> {
        let modules = self.transaction.open_table(tables::MODULES)?;
        tables::blob(&modules, u64::from_be_bytes(version.0))
    }

    pub(super) fn handler(&self, name: &str) -> Result<HandlerRecord> {
        let handlers = self.transaction.open_table(tables::HANDLERS)?;
        let record = handlers.get(name)?.map(|bytes| decode("handler", bytes.value()));
        Ok(record.transpose()?.unwrap_or_default())
    }

    pub fn handlers(&self) -> Result<BTreeMap<Name, HandlerRecord>> {
        let handlers = self.transaction.open_table(tables::HANDLERS)?;
        let records = handlers.iter()?.map(|entry| {
            let (name, bytes) = entry?;
            Ok((name.value().into(), decode("handler", bytes.value())?))
        });
        records.collect()
    }

    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.transaction.open_table(tables::NOTES)?.get(name)?.map(|json| json.value().to_vec()))
    }

    pub fn replays(&self) -> Result<Vec<Replay>> {
        replays(&self.transaction.open_table(tables::REPLAYS)?)
    }

    /// Those that are still stored.
    pub fn events(&self, seqs: impl IntoIterator<Item = Seq>) -> Result<Vec<(Seq, Event)>> {
        let found =
            seqs.into_iter().map(|seq| Ok(self.event_if_kept(seq)?.map(|event| (seq, event))));
        found.filter_map(Result::transpose).collect()
    }

    pub fn page_of(&self, places: RangeInclusive<Place>) -> Result<Vec<Seq>> {
        self.queues.range(places)?.take(PAGE).map(|entry| Ok(entry?.0.value().3)).collect()
    }

    pub fn summary(&self, file_bytes: u64) -> Result<Summary> {
        let (head, first) = (self.head()?, self.events_from(0)?.next().transpose()?);
        let backlogs = (self.handlers()?.into_iter())
            .map(|(name, record)| self.backlog(&name, record).map(|backlog| (name, backlog)));
        Ok(Summary {
            events: self.events.len()?,
            quarantined: head.quarantined,
            oldest: head.forgotten_until.or(first.map(|(_, event)| event.received_at)),
            file_bytes,
            live_bytes: Some(head.live_bytes),
            handlers: backlogs.collect::<Result<_>>()?,
        })
    }

    fn backlog(&self, handler: &str, record: HandlerRecord) -> Result<Backlog> {
        let first = |queue| self.queued(queue, handler, 0..Seq::MAX)?.next().transpose();
        let oldest = first(Queue::Arrivals)?.into_iter().chain(first(Queue::Delayed)?).min();
        let oldest = oldest.map(|seq| self.event(seq)).transpose()?.map(|event| event.received_at);
        let mut blockers = Vec::new();
        for seq in tables::first_of_each_blocker(&self.queues, handler)? {
            if let Some(State::Pending(pending)) =
                self.event(seq)?.delivery(handler).map(|it| &it.state)
            {
                blockers.extend(pending.blocked_by.clone());
            }
        }
        Ok(Backlog { record, oldest, blockers })
    }

    /// The events in a queue that has no ranks, oldest first.
    pub(super) fn queued(
        &self,
        queue: Queue,
        owner: &str,
        seqs: std::ops::Range<Seq>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<Seq>>> {
        let places = queue.place(owner, 0, seqs.start)..queue.place(owner, 0, seqs.end);
        Ok(self.queues.range(places)?.map(|entry| Ok(entry?.0.value().3)))
    }
}

pub(super) fn replays(
    table: &impl ReadableTable<(&'static str, u32), &'static [u8]>,
) -> Result<Vec<Replay>> {
    table.iter()?.map(|entry| decode("replay", entry?.1.value())).collect()
}
