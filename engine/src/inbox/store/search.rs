//! Finding events by id, or by filter.

use std::collections::BTreeSet;

use redb::ReadableTable;

use super::keys::keys_with_id;
use super::read::Page;
use super::tables::{self, Queue};
use super::{Reader, Store};
use crate::event::{Event, Name, Request, Seq};
use crate::inbox::{Filter, PAGE, Result, Standing};
use crate::providers::text_at;

impl Store {
    pub fn find(&self, id: &str) -> Result<Vec<(Seq, Event)>> {
        // Memory first: a key leaves it only after the index has it.
        let recent = self.recent.lock().with_id(id);
        self.read(|reader| reader.find(id, recent))
    }
}

impl Reader {
    fn find(&self, id: &str, recent: Vec<Seq>) -> Result<Vec<(Seq, Event)>> {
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
}
