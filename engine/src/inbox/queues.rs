//! The queues that deliveries stand in. They hold nothing that the events do not imply.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;

use crate::event::{Delivery, Event, Hold, Seq, State, Turn};

/// That are probed, and listed. A handler that builds table names from its events could have no end of them.
pub const MOST_BLOCKERS: usize = 64;

/// A place in a queue: its owner, which queue, a rank within that, and the event.
pub type Place = (u64, u8, u64, Seq);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// Pending deliveries that have not run yet.
    Arrivals = 0,
    /// All other pending deliveries, to find the oldest.
    Delayed = 1,
    /// Ranked by when they are due.
    Timers = 2,
    /// Ranked by a hash of their blocker.
    Blocked = 3,
    Dead = 4,
    /// Events, which no handler owns.
    Quarantined = 5,
    /// These three are ranked by a hash of the ordering key. The first wait for that key.
    Behind = 6,
    /// They were cut short before their first attempt, so they keep their place in the key's order.
    Interrupted = 7,
    /// They wait for a retry or a migration, and keep their place only under `strict_order`.
    Retrying = 8,
}

impl Queue {
    pub fn place(self, owner: &str, rank: u64, seq: Seq) -> Place {
        (hash(owner), self as u8, rank, seq)
    }

    /// The owner's places in this queue, from a rank and event on.
    pub fn from(self, owner: &str, rank: u64, seq: Seq) -> RangeInclusive<Place> {
        self.place(owner, rank, seq)..=self.place(owner, u64::MAX, Seq::MAX)
    }
}

/// Every queue that a delivery stands in.
pub fn places(
    seq: Seq,
    key: Option<u64>,
    delivery: &Delivery,
) -> impl Iterator<Item = Place> + Clone + use<> {
    let place = |queue: Queue, rank| Some(queue.place(&delivery.handler, rank, seq));
    let places = match &delivery.state {
        State::Done(_) | State::Skipped(_) | State::Dismissed => [None; 4],
        State::Dead => [place(Queue::Dead, 0), None, None, None],
        State::Pending(pending) if pending.turn == Turn::Arrival => {
            [place(Queue::Arrivals, 0), None, None, None]
        }
        State::Pending(pending) => {
            let untried = delivery.attempts.is_empty() && delivery.generation == 0;
            let by_key = match pending.turn {
                Turn::Behind => Queue::Behind,
                _ if untried && pending.blocked_by.is_none() => Queue::Interrupted,
                _ => Queue::Retrying,
            };
            let due = if let Turn::At(due) = pending.turn { Some(due) } else { None };
            [
                place(Queue::Delayed, 0),
                due.and_then(|due| place(Queue::Timers, due.millis())),
                pending.blocked_by.as_ref().and_then(|by| place(Queue::Blocked, hash(by))),
                key.and_then(|key| place(by_key, key)),
            ]
        }
    };
    places.into_iter().flatten()
}

/// Two sources' keys may be alike, but a handler has one source.
pub fn ordering_key(event: &Event) -> Option<u64> {
    event.ordering_key.as_deref().map(hash)
}

pub fn places_of(seq: Seq, event: &Event) -> impl Iterator<Item = Place> {
    let (key, quarantine) =
        (ordering_key(event), is_quarantined(event).then(|| Queue::Quarantined.place("", 0, seq)));
    event.deliveries.iter().flat_map(move |delivery| places(seq, key, delivery)).chain(quarantine)
}

pub fn is_quarantined(event: &Event) -> bool {
    matches!(event.hold, Some(Hold::Quarantined(_)))
}

pub fn hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes())
}
