//! Questions put to one snapshot of the store. None reads more than a page of events.

use std::collections::{BTreeMap, BTreeSet};

use redb::{
    Database, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable,
    ReadableTableMetadata,
};

use super::keys::keys_with_id;
use super::tables::{self, Head, Part, Place, Queue, decode};
use crate::event::{Event, Name, Request, Seq, State, Version};
use crate::inbox::{
    Backlog, Filter, HandlerRecord, InboxError, PAGE, Result, Selection, Standing, Summary,
};
use crate::providers::text_at;

pub struct Reader {
    transaction: ReadTransaction,
    events: ReadOnlyTable<Seq, &'static [u8]>,
    requests: ReadOnlyTable<Part, &'static [u8]>,
    pub(super) queues: ReadOnlyTable<Place, ()>,
}

/// Some results, and where to go on from if there may be more.
type Page<T> = (Vec<T>, Option<Seq>);

impl Reader {
    pub(super) fn new(database: &Database) -> Result<Self> {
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

    pub(super) fn events_from(
        &self,
        from: Seq,
    ) -> Result<impl Iterator<Item = Result<(Seq, Event)>>> {
        Ok(self.events.range(from..)?.map(|entry| {
            let (seq, bytes) = entry?;
            Ok((seq.value(), decode("event", bytes.value())?))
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
        let module = tables::blob(&modules, u64::from_be_bytes(version.0))?;
        (Version::of(&module) == version).then_some(module).ok_or(InboxError::Damaged("module"))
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

    pub fn summary(&self) -> Result<Summary> {
        let backlogs = (self.handlers()?.into_iter())
            .map(|(name, record)| self.backlog(&name, record).map(|backlog| (name, backlog)));
        Ok(Summary {
            events: self.events.len()?,
            quarantined: self.head()?.quarantined,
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

    pub(super) fn find(&self, id: &str, recent: Vec<Seq>) -> Result<Vec<(Seq, Event)>> {
        let committed_below = self.head()?.next_seq;
        let mut seqs = BTreeSet::from_iter(recent);
        for entry in self.transaction.open_table(tables::KEYS)?.range(keys_with_id(id))? {
            seqs.insert(entry?.1.value());
        }
        seqs.range(..committed_below).map(|&seq| Ok((seq, self.event(seq)?))).collect()
    }

    pub fn search(
        &self,
        filter: &Filter,
        before: Seq,
        wanted: usize,
    ) -> Result<Page<(Seq, Event)>> {
        let candidates = self.candidates(filter, before)?;
        let (mut found, mut loaded) = (Vec::new(), None);
        for &seq in &candidates {
            let event = self.event(seq)?;
            if filter.matches(&event) && self.has_field(filter, &event, &mut loaded)? {
                found.push((seq, event));
            }
            if found.len() == wanted {
                return Ok((found, Some(seq)));
            }
        }
        Ok((found, candidates.get(PAGE - 1).copied()))
    }

    /// `loaded` keeps the last request, which the events of a batch share.
    fn has_field(
        &self,
        filter: &Filter,
        event: &Event,
        loaded: &mut Option<(u64, Request)>,
    ) -> Result<bool> {
        let Some((pointer, wanted)) = &filter.field else { return Ok(true) };
        let id = event.content.request;
        let (_, request) = match loaded {
            Some(last) if last.0 == id => last,
            _ => loaded.insert((id, self.request(id)?)),
        };
        let value = request.json(&event.content.json).and_then(|json| text_at(&json, pointer));
        Ok(value.is_some_and(|value| wanted.matches(&value)))
    }

    /// The next page of events that may match, newest first: from the queues where they can tell.
    fn candidates(&self, filter: &Filter, before: Seq) -> Result<Vec<Seq>> {
        let handlers = || -> Result<Vec<Name>> { Ok(self.handlers()?.into_keys().collect()) };
        let (queues, owners): (&[Queue], _) = match filter.standing {
            Some(Standing::Dead) => (&[Queue::Dead], handlers()?),
            Some(Standing::Pending) => (&[Queue::Arrivals, Queue::Delayed], handlers()?),
            Some(Standing::Quarantined) => (&[Queue::Quarantined], vec!["".into()]),
            _ => {
                let page = self.events.range(..before)?.rev().take(PAGE);
                return page.map(|entry| Ok(entry?.0.value())).collect();
            }
        };
        let mut seqs = BTreeSet::new();
        for (&queue, owner) in
            queues.iter().flat_map(|queue| owners.iter().map(move |it| (queue, it)))
        {
            for seq in self.queued(queue, owner, 0..before)?.rev().take(PAGE) {
                seqs.insert(seq?);
            }
        }
        Ok(seqs.into_iter().rev().take(PAGE).collect())
    }

    pub(super) fn dead_page(&self, handler: &str, from: Seq) -> Result<Page<Seq>> {
        let seqs: Vec<Seq> =
            self.queued(Queue::Dead, handler, from..Seq::MAX)?.take(PAGE).collect::<Result<_>>()?;
        let next = seqs.get(PAGE - 1).map(|last| last + 1);
        Ok((seqs, next))
    }

    pub(super) fn scan_page(&self, which: &Selection, from: Seq) -> Result<Page<Seq>> {
        let (mut seqs, mut next) = (Vec::new(), None);
        for found in self.events_from(from)?.take(PAGE) {
            let (seq, event) = found?;
            if event.deliveries.iter().any(|delivery| which.includes(delivery)) {
                seqs.push(seq);
            }
            next = Some(seq + 1);
        }
        Ok((seqs, next))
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
