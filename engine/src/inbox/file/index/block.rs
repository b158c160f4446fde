//! What the index knows of a run of consecutive events. It may claim too much, and never too little:
//! it only widens as they change, and a search checks each event that it points to.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::event::{Event, Moment, Seq};
use crate::inbox::queues::hash;
use crate::inbox::{Filter, Standing};

/// The events under one bit of a mask. With this many, a block's [`Keys`] just fit a page.
const SLICE: u64 = if cfg!(test) { 2 } else { 30 };
const SIZE: u64 = SLICE * u64::BITS as u64;

pub fn of(seq: Seq) -> u64 {
    seq / SIZE
}

pub fn seqs(block: u64) -> Range<Seq> {
    block * SIZE..(block + 1) * SIZE
}

/// The bit of the slice that an event is in.
pub fn bit(seq: Seq) -> u64 {
    1 << (seq % SIZE / SLICE)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    /// When the earliest and the latest were received.
    span: Option<(Moment, Moment)>,
    /// Sorted. Each has a mask of the slices in which it has occurred.
    sorts: Vec<(Sort, u64)>,
}

/// All that a filter can ask of one delivery, or of an event with none. Names are hashed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Sort {
    kind: u64,
    source: u16,
    standing: Standing,
    delivery: Option<(u16, Standing)>,
}

impl Outline {
    pub fn add(&mut self, seq: Seq, event: &Event) {
        self.cover(event.received_at);
        let (kind, source) = (hash(&event.kind), short_hash(&event.source));
        let sort = Sort { kind, source, standing: Standing::of(event), delivery: None };
        if event.deliveries.is_empty() {
            self.mark(sort, bit(seq));
        }
        for delivery in &event.deliveries {
            let delivery = Some((short_hash(&delivery.handler), Standing::of_delivery(delivery)));
            self.mark(Sort { delivery, ..sort }, bit(seq));
        }
    }

    /// Takes in all that `other` claims, and says whether any of it was new.
    pub fn widen(&mut self, other: &Self) -> bool {
        let span = self.span;
        for moment in other.span.into_iter().flat_map(<[Moment; 2]>::from) {
            self.cover(moment);
        }
        other.sorts.iter().fold(span != self.span, |new, &(sort, mask)| self.mark(sort, mask) | new)
    }

    /// The hash of each type, and the slices in which it meets the rest of the filter.
    pub fn kinds_matching(&self, filter: &Filter) -> impl Iterator<Item = (u64, u64)> {
        let in_time = self.span.is_some_and(|(earliest, latest)| filter.overlaps(earliest, latest));
        let [source, handler] =
            [&filter.source, &filter.handler].map(|it| it.as_deref().map(short_hash));
        let of_delivery = filter.handler.is_some() || filter.cause.is_some();
        let in_state = |standing| filter.standing.is_none_or(|wanted| wanted == standing);
        let fits = move |sort: &Sort| {
            source.is_none_or(|source| source == sort.source)
                && match sort.delivery {
                    _ if !of_delivery => in_state(sort.standing),
                    Some((its, standing)) => {
                        handler.is_none_or(|it| it == its) && in_state(standing)
                    }
                    None => false,
                }
        };
        let sorts = if in_time { &self.sorts[..] } else { &[] };
        sorts.iter().filter(move |(sort, _)| fits(sort)).map(|(sort, mask)| (sort.kind, *mask))
    }

    fn cover(&mut self, moment: Moment) {
        let (earliest, latest) = self.span.unwrap_or((moment, moment));
        self.span = Some((earliest.min(moment), latest.max(moment)));
    }

    /// Says whether any of the mask was new.
    fn mark(&mut self, sort: Sort, mask: u64) -> bool {
        let at = self.sorts.binary_search_by_key(&sort, |(sort, _)| *sort).unwrap_or_else(|at| {
            self.sorts.insert(at, (sort, 0));
            at
        });
        let known = self.sorts[at].1;
        self.sorts[at].1 |= mask;
        mask & !known != 0
    }
}

/// Two bytes of the hash of each event's ordering key. Unlike a Bloom filter, it says which event.
pub struct Keys;

impl Keys {
    /// Never zero, which is for no key.
    pub fn print(key: &str) -> u16 {
        short_hash(key).max(1)
    }

    /// Says whether any was new.
    #[expect(clippy::cast_possible_truncation, reason = "a block is small")]
    pub fn set(bytes: &mut Vec<u8>, prints: &[(Seq, u16)]) -> bool {
        bytes.resize(2 * SIZE as usize, 0);
        let slots = bytes.as_chunks_mut().0;
        prints.iter().fold(false, |new, &(seq, print)| {
            let old = std::mem::replace(&mut slots[(seq % SIZE) as usize], print.to_le_bytes());
            new | (old != print.to_le_bytes())
        })
    }

    /// The block's events that may have a key with this print, oldest first.
    pub fn with_print(bytes: &[u8], block: u64, print: u16) -> Vec<Seq> {
        let slots = bytes.as_chunks().0;
        // Without an early exit, the compiler compares many at once.
        if !slots.iter().fold(false, |any, slot| any | (*slot == print.to_le_bytes())) {
            return Vec::new();
        }
        let slots = seqs(block).zip(slots);
        slots.filter(|(_, slot)| **slot == print.to_le_bytes()).map(|(seq, _)| seq).collect()
    }
}

fn short_hash(name: &str) -> u16 {
    (hash(name) >> 48) as u16
}
