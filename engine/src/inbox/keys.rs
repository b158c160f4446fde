//! The keys that lead to an event: its dedup keys, and its id.

use std::ops::RangeInclusive;

use super::queues::hash;
use crate::event::{DedupKey, Event, Seq};

/// A hash of an event's id or dedup key, and what tells apart the events that share it.
pub type Key = (u128, u64);

pub fn in_source(key: DedupKey, source: &str) -> Key {
    (u128::from_be_bytes(key.0), hash(source))
}

/// The keys that an id has, in any source.
pub fn keys_with_id(id: &str) -> RangeInclusive<Key> {
    let id = u128::from_be_bytes(DedupKey::of_id(id).0);
    (id, 0)..=(id, u64::MAX)
}

/// Its dedup keys, which usually find it by id too, and where they do not, a key that does.
pub fn keys_of(seq: Seq, event: &Event) -> impl Iterator<Item = Key> {
    let by_id = DedupKey::of_id(&event.id);
    let by_id = (by_id != event.key).then(|| (u128::from_be_bytes(by_id.0), seq));
    event.dedup_keys().map(|key| in_source(key, &event.source)).chain(by_id)
}
