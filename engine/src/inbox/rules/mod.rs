//! What each write does to the records. Both inboxes run these same rules, inside a transaction of
//! their own, and derive their keys, queues and counts from the events that result.

mod admit;
mod duplicate;
mod remove;
mod replays;
mod requests;
mod settle;

pub use admit::{accept, import};
pub use remove::{erase, prune};
pub use replays::{cancel_replay, feed_replay, start_replays};
pub use requests::cut_request;
pub use settle::{put_behind, settle, unblock};

use super::{HandlerRecord, Replay, Result};
use crate::event::{DedupKey, Event, Name, PackedRequest, Seq};

/// An open write.
pub trait Records {
    /// `None` if retention has removed it.
    fn get(&self, seq: Seq) -> Result<Option<Event>>;
    /// Does nothing if retention has removed it. Rules use [`edit`](#method.edit).
    fn change(&mut self, seq: Seq, change: &mut dyn FnMut(&mut Event)) -> Result<()>;
    /// Leaves no trace of `old`, which stands in no queue.
    fn rewrite(&mut self, seq: Seq, old: &Event, new: Event) -> Result<()>;
    fn append(&mut self, event: Event) -> Result<Seq>;
    /// Only for an event that stands in no queue.
    fn forget(&mut self, seq: Seq, event: &Event) -> Result<()>;

    fn holder_of(&self, key: DedupKey, source: &str) -> Result<Option<Seq>>;
    /// For a key that a stored event has gained.
    fn add_key(&mut self, key: DedupKey, source: &str, seq: Seq) -> Result<()>;

    /// A number that no request has had.
    fn new_request(&mut self) -> Result<u64>;
    /// The events that a request was stored for. `known` is one of them.
    fn holders(&self, id: u64, known: Seq) -> Result<Vec<Seq>>;
    fn has_request(&self, id: u64) -> Result<bool>;
    fn request(&self, id: u64) -> Result<PackedRequest>;
    fn store_request(&mut self, id: u64, packed: PackedRequest, holders: &[Seq]) -> Result<()>;
    fn remove_request(&mut self, id: u64) -> Result<()>;

    fn handler(&mut self, name: &Name) -> Result<&mut HandlerRecord>;
    fn replays(&self) -> Result<Vec<Replay>>;
    fn replay(&self, handler: &Name, id: u32) -> Result<Option<Replay>>;
    fn set_replay(&mut self, handler: &Name, id: u32, replay: Option<&Replay>) -> Result<()>;
}

impl dyn Records + '_ {
    /// Does nothing if retention has removed the event.
    pub fn edit<T: Default>(
        &mut self,
        seq: Seq,
        change: impl FnOnce(&mut Event) -> T,
    ) -> Result<T> {
        let (mut change, mut result) = (Some(change), T::default());
        self.change(seq, &mut |event| {
            if let Some(change) = change.take() {
                let before = event.deliveries.clone();
                result = change(event);
                event.keep_gone(&before);
            }
        })?;
        Ok(result)
    }

    pub fn edit_each(&mut self, seqs: &[Seq], mut change: impl FnMut(&mut Event)) -> Result<()> {
        seqs.iter().try_for_each(|&seq| self.edit(seq, &mut change))
    }
}

/// All that a write may read or change, which a shared inbox locks beforehand.
#[derive(Default)]
pub struct Touches {
    pub events: Vec<Seq>,
    pub depth: Depth,
    /// Its record. It is woken afterwards.
    pub handler: Option<Name>,
    /// That handler's, or else all.
    pub replays: bool,
}

#[derive(Default, Clone, Copy)]
pub enum Depth {
    #[default]
    Events,
    /// Also their requests, and the other events of those.
    Holders,
    /// Also the bytes of the requests that several events share.
    Batches,
    /// Also the bytes of all their requests.
    Bodies,
}

impl Touches {
    pub fn events(events: Vec<Seq>) -> Self {
        Self { events, ..Self::default() }
    }

    pub fn handler(name: &Name) -> Self {
        Self { handler: Some(name.clone()), ..Self::default() }
    }

    pub fn with_replays(self) -> Self {
        Self { replays: true, ..self }
    }

    pub fn down_to(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }
}
