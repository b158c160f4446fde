//! Narrowing a search down to the events that may match, a block at a time.

use std::collections::BTreeSet;
use std::ops::Range;

use redb::{ReadOnlyTable, ReadableTable};

use super::block::{self, Keys, Outline};
use super::{IndexKey, Section, stored};
use crate::event::{Name, Seq};
use crate::inbox::encoding::decode;
use crate::inbox::file::Reader;
use crate::inbox::file::tables;
use crate::inbox::queues::{Queue, hash};
use crate::inbox::{CauseId, Filter, Result, Search, Standing};

pub struct Sieve<'r> {
    reader: &'r Reader,
    index: ReadOnlyTable<IndexKey, &'static [u8]>,
    sealed: u64,
    /// Between them they hold every event that can match, unless this is `None`.
    lists: Option<Vec<List>>,
}

enum List {
    Queue(Queue, Name),
    Cause(CauseId),
}

impl<'r> Sieve<'r> {
    pub fn new(reader: &'r Reader, filter: &Filter) -> Result<Self> {
        let of_handlers = |queues: &[Queue]| -> Result<Vec<List>> {
            let mut names: Vec<Name> = reader.handlers()?.into_keys().collect();
            names.retain(|name| filter.handler.as_ref().is_none_or(|wanted| **wanted == **name));
            let lists = |name: Name| queues.iter().map(move |&it| List::Queue(it, name.clone()));
            Ok(names.into_iter().flat_map(lists).collect())
        };
        let lists = match (filter.standing, filter.cause) {
            (Some(Standing::Dead), Some(cause)) => Some(vec![List::Cause(cause)]),
            (Some(Standing::Dead), None) => Some(of_handlers(&[Queue::Dead])?),
            (Some(Standing::Pending), _) => Some(of_handlers(&[Queue::Arrivals, Queue::Delayed])?),
            (Some(Standing::Quarantined), _) => {
                Some(vec![List::Queue(Queue::Quarantined, "".into())])
            }
            _ => None,
        };
        let index = reader.transaction.open_table(tables::INDEX)?;
        Ok(Self { reader, sealed: stored(&index, Section::Sealed.key(0, 0))?, index, lists })
    }

    /// The candidates of the next block that may have any, oldest first, and where that block starts.
    pub fn next(&self, search: &mut Search) -> Result<Option<(Vec<Seq>, Seq)>> {
        let Some(newest) = self.newest(search.filter.from..search.before)? else { return Ok(None) };
        let (block, mut seqs) = match block::of(newest) {
            block if block >= self.sealed => (block, block::seqs(block).collect()),
            block => match self.outlined(block, search)? {
                Some(found) => found,
                None => return Ok(None),
            },
        };
        seqs.retain(|seq| (search.filter.from..=newest).contains(seq));
        if let (Some(lists), Some((&first, &last))) = (&self.lists, seqs.first().zip(seqs.last())) {
            let listed = lists.iter().map(|list| self.listed(list, first..last + 1)?.collect());
            let listed: Vec<BTreeSet<Seq>> = listed.collect::<Result<_>>()?;
            seqs.retain(|seq| listed.iter().any(|list| list.contains(seq)));
        }
        Ok(Some((seqs, block::seqs(block).start)))
    }

    fn newest(&self, among: Range<Seq>) -> Result<Option<Seq>> {
        let Some(lists) = &self.lists else { return Ok(among.last()) };
        let ends =
            lists.iter().map(|list| self.listed(list, among.clone())?.next_back().transpose());
        ends.into_iter().try_fold(None, |newest, end| Ok(newest.max(end?)))
    }

    fn listed(
        &self,
        list: &List,
        seqs: Range<Seq>,
    ) -> Result<Box<dyn DoubleEndedIterator<Item = Result<Seq>> + '_>> {
        Ok(match list {
            List::Queue(queue, owner) => {
                let places = queue.place(owner, 0, seqs.start)..queue.place(owner, 0, seqs.end);
                Box::new(self.reader.queues.range(places)?.map(|entry| Ok(entry?.0.value().3)))
            }
            List::Cause(cause) => Box::new(dead_of(&self.index, *cause, seqs)?),
        })
    }

    /// The newest sealed block, up to `last`, whose summaries allow any event, and those events.
    fn outlined(&self, last: u64, search: &mut Search) -> Result<Option<(u64, Vec<Seq>)>> {
        let print = search.filter.ordering_key.as_deref().map(Keys::print);
        let section = if print.is_some() { Section::Keys } else { Section::Outlines };
        let blocks = section.key(block::of(search.filter.from), 0)..=section.key(last, 0);
        for entry in self.index.range(blocks)?.rev() {
            let (key, bytes) = entry?;
            let block = key.value().1;
            let keyed = print.map(|print| Keys::with_print(bytes.value(), block, print));
            let outline = match &keyed {
                Some(seqs) if seqs.is_empty() => continue,
                Some(_) => stored(&self.index, Section::Outlines.key(block, 0))?,
                None => decode("index", bytes.value())?,
            };
            let mask = self.mask(block, &outline, search)?;
            if mask != 0 {
                let mut seqs = keyed.unwrap_or_else(|| block::seqs(block).collect());
                seqs.retain(|&seq| mask & block::bit(seq) != 0);
                return Ok(Some((block, seqs)));
            }
        }
        Ok(None)
    }

    /// The slices that may match. The index has only a type's hash, so its text comes from an event.
    fn mask(&self, block: u64, outline: &Outline, search: &mut Search) -> Result<u64> {
        let (Search { filter, kinds, .. }, mut slices) = (search, 0);
        for (kind, mask) in outline.kinds_matching(filter) {
            let Some(pattern) = &filter.kind else {
                slices |= mask;
                continue;
            };
            let mut seqs = block::seqs(block).filter(|&seq| mask & block::bit(seq) != 0);
            while !kinds.contains_key(&kind)
                && let Some(seq) = seqs.next()
            {
                if let Some(event) = self.reader.event_if_kept(seq)? {
                    kinds.entry(hash(&event.kind)).or_insert_with(|| pattern.matches(&event.kind));
                }
            }
            if kinds.get(&kind) == Some(&true) {
                slices |= mask;
            }
        }
        Ok(slices)
    }
}

/// The events that have a dead delivery with this cause, oldest first.
pub fn dead_of(
    index: &ReadOnlyTable<IndexKey, &'static [u8]>,
    CauseId(cause): CauseId,
    seqs: Range<Seq>,
) -> Result<impl DoubleEndedIterator<Item = Result<Seq>>> {
    let keys = Section::Dead.key(cause, seqs.start)..Section::Dead.key(cause, seqs.end);
    Ok(index.range(keys)?.map(|entry| Ok(entry?.0.value().2)))
}
