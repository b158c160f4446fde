//! Finding events by id, by filter, or by why they died.

use std::collections::BTreeSet;

use redb::ReadableTable;

use super::index::Section;
use super::index::sieve::{Sieve, dead_of};
use super::tables;
use super::{Reader, Store};
use crate::event::{Event, Request, Seq};
use crate::inbox::encoding::decode;
use crate::inbox::keys::{Key, keys_with_id};
use crate::inbox::queues::hash;
use crate::inbox::{CauseId, Filter, PAGE, Result, Search, Stretch, Tally};

/// The bytes of bodies that one read of a search covers.
const MOST_BYTES: usize = 8 << 20;

impl Store {
    pub fn find(&self, id: &str) -> Result<Vec<(Seq, Event)>> {
        // Memory first: a key leaves it only after the index has it.
        let recent = self.recent.lock().with_id(id);
        self.read(|reader| reader.find(id, recent))
    }

    pub(super) fn holders_of(&self, keys: Vec<Key>) -> Result<Vec<(Seq, Event)>> {
        let recent = self.recent.lock();
        let mut seqs: Vec<Seq> = keys.iter().filter_map(|&key| recent.get(key)).collect();
        drop(recent);
        self.read(|reader| {
            let index = reader.transaction.open_table(tables::KEYS)?;
            for key in keys {
                seqs.extend(index.get(key)?.map(|seq| seq.value()));
            }
            reader.events(seqs)
        })
    }
}

/// The last request that was read, which the events of a batch share.
#[derive(Default)]
struct Bodies {
    last: Option<(u64, Request)>,
    bytes_read: usize,
}

impl Reader {
    fn find(&self, id: &str, recent: Vec<Seq>) -> Result<Vec<(Seq, Event)>> {
        let mut seqs = BTreeSet::from_iter(recent);
        for entry in self.transaction.open_table(tables::KEYS)?.range(keys_with_id(id))? {
            seqs.insert(entry?.1.value());
        }
        self.events(seqs)
    }

    pub fn warm_index(&self) -> Result<()> {
        let blocks = Section::Outlines.key(0, 0)..=Section::Keys.key(u64::MAX, 0);
        let index = self.transaction.open_table(tables::INDEX)?;
        Ok(index.range(blocks)?.try_for_each(|entry| entry.map(drop))?)
    }

    /// Takes a search a page further.
    pub(in crate::inbox) fn search(&self, search: &mut Search) -> Result<Stretch> {
        let sieve = Sieve::new(self, &search.filter)?;
        let (mut stretch, mut bodies, mut looked_at) = (Stretch::default(), Bodies::default(), 0);
        search.before = search.before.min(self.head()?.next_seq);
        'blocks: loop {
            let Some((candidates, start)) = sieve.next(search)? else {
                search.before = 0;
                break;
            };
            for seq in candidates.into_iter().rev() {
                (search.before, looked_at) = (seq, looked_at + 1);
                if let Some(event) = self.event_if_kept(seq)? {
                    stretch.reached = Some(event.received_at);
                    if self.matches(&search.filter, &event, &mut bodies)? {
                        stretch.found.push((seq, event));
                        search.wanted -= 1;
                    }
                }
                if search.wanted == 0 || looked_at == PAGE || bodies.bytes_read > MOST_BYTES {
                    break 'blocks;
                }
            }
            search.before = start;
        }
        let first = self.events.first()?.map_or(0, |(seq, _)| seq.value());
        stretch.left = search.before.saturating_sub(first.max(search.filter.from));
        Ok(stretch)
    }

    fn matches(&self, filter: &Filter, event: &Event, bodies: &mut Bodies) -> Result<bool> {
        let matches = filter.matches(event);
        if !matches || !filter.reads_bodies() {
            return Ok(matches);
        }
        let id = event.content.request;
        let (_, request) = match &mut bodies.last {
            _ if event.gone.is_some() => return Ok(false),
            Some(last) if last.0 == id => last,
            slot => {
                let request = self.request(id)?;
                bodies.bytes_read += request.size();
                slot.insert((id, request))
            }
        };
        Ok(filter.matches_body(event, request))
    }

    /// Every cause of a dead delivery, of the filter's handler if it has one.
    pub(in crate::inbox) fn causes(&self, filter: &Filter) -> Result<Vec<Tally>> {
        let handler = filter.handler.as_deref().map(hash);
        let keys = Section::Causes.key(handler.unwrap_or(0), 0)
            ..=Section::Causes.key(handler.unwrap_or(u64::MAX), u64::MAX);
        let (index, mut tallies) = (self.transaction.open_table(tables::INDEX)?, Vec::new());
        for entry in index.range(keys)? {
            let (key, count) = entry?;
            let cause = CauseId(key.value().2);
            let mut seqs = dead_of(&index, cause, 0..Seq::MAX)?;
            if filter.cause.is_none_or(|wanted| wanted == cause)
                && let Some(oldest) = seqs.next().transpose()?
            {
                let newest = seqs.next_back().transpose()?.unwrap_or(oldest);
                tallies.push(Tally {
                    cause,
                    count: decode("index", count.value())?,
                    oldest,
                    newest,
                });
            }
        }
        Ok(tallies)
    }
}
