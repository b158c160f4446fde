//! The file's side of the inbox's rules.

use redb::ReadableTable;

use super::Writer;
use super::read::replays;
use super::tables::{self, REPLAYS, SHARED};
use crate::event::{DedupKey, Event, Name, PackedRequest, Seq};
use crate::inbox::encoding::{decode, encode};
use crate::inbox::keys::{in_source, keys_of};
use crate::inbox::queues::{is_quarantined, ordering_key};
use crate::inbox::rules::Records;
use crate::inbox::{HandlerRecord, Replay, Result};

impl Records for Writer<'_> {
    fn get(&self, seq: Seq) -> Result<Option<Event>> {
        tables::event_if_kept(&self.events, seq)
    }

    fn change(&mut self, seq: Seq, change: &mut dyn FnMut(&mut Event)) -> Result<()> {
        let Some(mut event) = self.get(seq)? else { return Ok(()) };
        let (deliveries, key, quarantined) =
            (event.deliveries.clone(), ordering_key(&event), is_quarantined(&event));
        change(&mut event);
        self.put(seq, &event, &deliveries, key, quarantined)
    }

    fn rewrite(&mut self, seq: Seq, old: &Event, new: Event) -> Result<()> {
        // It may have held up its ordering key.
        for delivery in &old.deliveries {
            self.wake(&delivery.handler);
        }
        self.index.forget(seq, old)?;
        self.put(seq, &new, &[], None, false)
    }

    fn append(&mut self, event: Event) -> Result<Seq> {
        let seq = self.head.next_seq;
        self.head.next_seq += 1;
        self.added += 1;
        self.recent.lock().add(seq, &event);
        self.put(seq, &event, &[], None, false).map(|()| seq)
    }

    fn forget(&mut self, seq: Seq, event: &Event) -> Result<()> {
        self.events.remove(seq)?;
        self.index.forget(seq, event)?;
        let keys: Vec<_> = keys_of(seq, event).collect();
        self.recent.lock().forget(&keys);
        for key in keys {
            self.keys.remove(key)?;
        }
        self.head.forgotten_until = self.head.forgotten_until.max(Some(event.received_at));
        Ok(())
    }

    fn holder_of(&self, key: DedupKey, source: &str) -> Result<Option<Seq>> {
        let key = in_source(key, source);
        let recent = self.recent.lock().get(key);
        match recent {
            Some(seq) => Ok(Some(seq)),
            None => Ok(self.keys.get(key)?.map(|seq| seq.value())),
        }
    }

    /// Straight to the index, since opening the store may not read this event again.
    fn add_key(&mut self, key: DedupKey, source: &str, seq: Seq) -> Result<()> {
        self.keys.insert(in_source(key, source), seq)?;
        Ok(())
    }

    fn new_request(&mut self) -> Result<u64> {
        self.head.next_request += 1;
        Ok(self.head.next_request - 1)
    }

    fn holders(&self, id: u64, known: Seq) -> Result<Vec<Seq>> {
        let shared = self.transaction.open_table(SHARED)?;
        let listed = shared.get(id)?.map(|list| decode("shared request", list.value()));
        listed.unwrap_or_else(|| Ok(vec![known]))
    }

    fn has_request(&self, id: u64) -> Result<bool> {
        Ok(self.requests.get((id, 0))?.is_some())
    }

    fn request(&self, id: u64) -> Result<PackedRequest> {
        tables::blob(&self.requests, id).map(PackedRequest)
    }

    fn store_request(&mut self, id: u64, packed: PackedRequest, holders: &[Seq]) -> Result<()> {
        if holders.len() > 1 {
            self.transaction.open_table(SHARED)?.insert(id, &*encode(&holders))?;
        }
        tables::put_blob(&mut self.requests, id, &packed.0)
    }

    fn remove_request(&mut self, id: u64) -> Result<()> {
        self.transaction.open_table(SHARED)?.remove(id)?;
        tables::remove_blob(&mut self.requests, id)
    }

    fn handler(&mut self, name: &Name) -> Result<&mut HandlerRecord> {
        self.record(name)
    }

    fn replays(&self) -> Result<Vec<Replay>> {
        replays(&self.transaction.open_table(REPLAYS)?)
    }

    fn replay(&self, handler: &Name, id: u32) -> Result<Option<Replay>> {
        let table = self.transaction.open_table(REPLAYS)?;
        table.get((&**handler, id))?.map(|bytes| decode("replay", bytes.value())).transpose()
    }

    fn set_replay(&mut self, handler: &Name, id: u32, replay: Option<&Replay>) -> Result<()> {
        let mut table = self.transaction.open_table(REPLAYS)?;
        match replay {
            Some(replay) => table.insert((&**handler, id), &*encode(replay))?,
            None => table.remove((&**handler, id))?,
        };
        Ok(())
    }
}
