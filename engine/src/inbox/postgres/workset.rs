//! The rows that one write may change: locked, read into memory, and changed there by the inbox's rules.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::event::{DedupKey, Event, Moment, Name, PackedRequest, Seq};
use crate::inbox::keys::{Key, in_source};
use crate::inbox::rules::Records;
use crate::inbox::{HandlerRecord, InboxError, Replay, Result};

/// A row as it was read and as it is now. `None` is no row.
pub struct Draft<T> {
    pub was: Option<T>,
    pub now: Option<T>,
}

impl<T> Default for Draft<T> {
    fn default() -> Self {
        Self { was: None, now: None }
    }
}

impl<T: Clone> Draft<T> {
    pub fn of(stored: T) -> Self {
        Self { was: Some(stored.clone()), now: Some(stored) }
    }
}

pub struct StoredRequest {
    pub holders: Vec<Seq>,
    /// None if it was not read.
    pub packed: Option<PackedRequest>,
    pub changed: bool,
}

#[derive(Default)]
pub struct Workset {
    /// With an empty draft for each that was looked for and not found.
    pub events: BTreeMap<Seq, Draft<Event>>,
    pub keys: HashMap<Key, Seq>,
    pub requests: HashMap<u64, StoredRequest>,
    pub removed_requests: Vec<u64>,
    pub handler: Option<(Name, Draft<HandlerRecord>)>,
    pub replays: BTreeMap<(Name, u32), Draft<Replay>>,
    pub free_seqs: VecDeque<Seq>,
    pub free_requests: VecDeque<u64>,
    pub forgotten_until: Option<Moment>,
}

/// A rule has reached past what its operation said that it would touch.
const UNREAD: InboxError = InboxError::Damaged("unread");

impl Workset {
    fn slot(&mut self, seq: Seq) -> Result<&mut Option<Event>> {
        Ok(&mut self.events.get_mut(&seq).ok_or(UNREAD)?.now)
    }
}

impl Records for Workset {
    fn get(&self, seq: Seq) -> Result<Option<Event>> {
        Ok(self.events.get(&seq).ok_or(UNREAD)?.now.clone())
    }

    fn change(&mut self, seq: Seq, change: &mut dyn FnMut(&mut Event)) -> Result<()> {
        self.slot(seq).map(|event| event.iter_mut().for_each(change))
    }

    fn rewrite(&mut self, seq: Seq, _: &Event, event: Event) -> Result<()> {
        self.slot(seq).map(|slot| *slot = Some(event))
    }

    fn append(&mut self, event: Event) -> Result<Seq> {
        let seq = self.free_seqs.pop_front().ok_or(UNREAD)?;
        self.keys.extend(event.dedup_keys().map(|key| (in_source(key, &event.source), seq)));
        self.events.insert(seq, Draft { was: None, now: Some(event) });
        Ok(seq)
    }

    fn forget(&mut self, seq: Seq, event: &Event) -> Result<()> {
        self.forgotten_until = self.forgotten_until.max(Some(event.received_at));
        self.slot(seq).map(|slot| *slot = None)
    }

    fn holder_of(&self, key: DedupKey, source: &str) -> Result<Option<Seq>> {
        Ok(self.keys.get(&in_source(key, source)).copied())
    }

    fn add_key(&mut self, key: DedupKey, source: &str, seq: Seq) -> Result<()> {
        self.keys.insert(in_source(key, source), seq);
        Ok(())
    }

    fn new_request(&mut self) -> Result<u64> {
        self.free_requests.pop_front().ok_or(UNREAD)
    }

    fn holders(&self, id: u64, _: Seq) -> Result<Vec<Seq>> {
        Ok(self.requests.get(&id).map(|request| request.holders.clone()).unwrap_or_default())
    }

    fn has_request(&self, id: u64) -> Result<bool> {
        Ok(self.requests.contains_key(&id))
    }

    fn request(&self, id: u64) -> Result<PackedRequest> {
        self.requests.get(&id).and_then(|request| request.packed.clone()).ok_or(UNREAD)
    }

    fn store_request(&mut self, id: u64, packed: PackedRequest, holders: &[Seq]) -> Result<()> {
        let request =
            StoredRequest { holders: holders.to_vec(), packed: Some(packed), changed: true };
        self.requests.insert(id, request);
        Ok(())
    }

    fn remove_request(&mut self, id: u64) -> Result<()> {
        self.removed_requests.extend(self.requests.remove(&id).map(|_| id));
        Ok(())
    }

    fn handler(&mut self, name: &Name) -> Result<&mut HandlerRecord> {
        let locked = self.handler.as_mut().filter(|(locked, _)| locked == name);
        Ok(locked.ok_or(UNREAD)?.1.now.get_or_insert_default())
    }

    fn replays(&self) -> Result<Vec<Replay>> {
        Ok(self.replays.values().filter_map(|draft| draft.now.clone()).collect())
    }

    fn replay(&self, handler: &Name, id: u32) -> Result<Option<Replay>> {
        Ok(self.replays.get(&(handler.clone(), id)).and_then(|draft| draft.now.clone()))
    }

    fn set_replay(&mut self, handler: &Name, id: u32, replay: Option<&Replay>) -> Result<()> {
        self.replays.entry((handler.clone(), id)).or_default().now = replay.cloned();
        Ok(())
    }
}
