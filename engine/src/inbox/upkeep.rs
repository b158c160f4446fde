//! The inbox's part in retention, erasure, copying, checking and importing.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

pub use super::file::{Copying, Draft, Step, room_for_copy};
use super::postgres::Token;
use super::rules::{self, Depth, Touches};
use super::{Backend, Check, Inbox, InboxError, Result};
use crate::event::{Content, Event, Moment, PackedRequest, Request, Seq};

/// Of packed requests in one excerpt.
pub(super) const EXCERPT_BYTES: usize = 2 << 20;

/// When each part of an event is due to go. `None` if that is not in sight.
pub trait Lifetimes: Send + Sync + 'static {
    fn of_body(&self, event: &Event) -> Option<Moment>;
    fn of_record(&self, event: &Event) -> Option<Moment>;
}

/// Tells the bytes that an erasure is after.
pub type Unwanted = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// Some events in the order of arrival, with those of their requests that were asked for.
#[derive(Default)]
pub struct Excerpt {
    pub events: Vec<(Seq, Event)>,
    /// Empty where a request is no longer stored.
    pub(super) requests: HashMap<u64, PackedRequest>,
    /// Where the next excerpt starts, if there is one.
    pub next: Option<Seq>,
}

impl Excerpt {
    pub fn request(&self, id: u64) -> Result<Option<Request>> {
        let packed = self.requests.get(&id).filter(|packed| !packed.0.is_empty());
        packed.map(|it| Request::unpack(&it.0).ok_or(InboxError::Damaged("request"))).transpose()
    }
}

/// Events from elsewhere. Each names, for each of its contents, a place among the requests.
#[derive(Default, Clone)]
pub struct Bundle {
    pub requests: Vec<PackedRequest>,
    pub events: Vec<(Event, Vec<usize>)>,
}

/// While it lives, some events count as being erased.
pub struct Erasing(Inbox);

impl Drop for Erasing {
    fn drop(&mut self) {
        *self.0.being_erased.lock() = HashSet::new();
    }
}

/// While it lives, no other node erases or compacts.
pub struct SharedTurn(#[expect(dead_code, reason = "held for its lease")] Option<Token>);

impl Inbox {
    /// `None` while some node has it.
    pub async fn try_turn(&self) -> Result<Option<SharedTurn>> {
        match &self.backend {
            Backend::Local(_) => Ok(Some(SharedTurn(None))),
            Backend::Shared(shared) => Ok(shared.try_turn().await?.map(Some).map(SharedTurn)),
        }
    }

    /// For the turn's holder.
    pub async fn begin_erasing(&self, seqs: &[Seq]) -> Result<Erasing> {
        if let Backend::Shared(shared) = &self.backend {
            shared.announce_erasure(seqs).await?;
        }
        *self.being_erased.lock() = seqs.iter().copied().collect();
        Ok(Erasing(self.clone()))
    }

    /// If so, by any node, an attempt that was running must not be logged.
    pub fn is_being_erased(&self, seq: Seq) -> bool {
        self.being_erased.lock().contains(&seq)
            || matches!(&self.backend, Backend::Shared(shared) if shared.is_being_erased(seq))
    }

    /// Those of these events that some handler is running.
    pub async fn leased_among(&self, seqs: Vec<Seq>) -> Result<Vec<Seq>> {
        let (seqs, mut leased) = (Arc::new(seqs), Vec::new());
        for handler in self.handlers().await?.into_keys() {
            let seqs = seqs.clone();
            let among = move |held: &super::Held| {
                seqs.iter().copied().filter(|&seq| held.has(seq)).collect::<Vec<_>>()
            };
            leased.extend(either!(self, it => it.with_held(&handler, among).await)?);
        }
        Ok(leased)
    }

    /// The first events of a range, and the requests that `wants`.
    pub async fn excerpt(
        &self,
        seqs: Range<Seq>,
        wants: impl Fn(&Event, &Content) -> bool + Send + 'static,
    ) -> Result<Excerpt> {
        either!(self, it => it.excerpt(seqs, wants).await)
    }

    /// Takes from these events whatever has outlived its time, and returns those that are left.
    pub async fn prune(
        &self,
        seqs: Vec<Seq>,
        lifetimes: Arc<impl Lifetimes>,
        now: Moment,
    ) -> Result<Vec<(Seq, Event)>> {
        let touches = Touches::events(seqs.clone()).down_to(Depth::Holders);
        self.write(touches, move |records| rules::prune(records, &seqs, &*lifetimes, now)).await
    }

    /// Erases events from the tables, and returns the checksums of all their copies.
    pub async fn erase(&self, seqs: Vec<Seq>, unwanted: Unwanted) -> Result<HashSet<u64>> {
        let touches = Touches::events(seqs.clone()).down_to(Depth::Batches);
        self.write(touches, move |records| rules::erase(records, &seqs, &*unwanted)).await
    }

    /// Replaces these events' unwanted reasons and error texts.
    pub async fn redact(&self, seqs: Vec<Seq>, unwanted: Unwanted) -> Result<()> {
        let redact = move |event: &mut Event| _ = event.redact(|text| unwanted(text.as_bytes()));
        self.write(Touches::events(seqs.clone()), move |records| records.edit_each(&seqs, redact))
            .await
    }

    /// Leaves of a batch only its stored events' own parts. `holder` is one of those events.
    pub async fn cut_request(&self, id: u64, holder: Seq, unwanted: Unwanted) -> Result<()> {
        let touches = Touches::events(vec![holder]).down_to(Depth::Bodies);
        self.write(touches, move |records| rules::cut_request(records, id, holder, &*unwanted))
            .await
    }

    /// Adds the events whose keys are new, as they are, and returns how many.
    pub async fn import(&self, bundle: Bundle) -> Result<u64> {
        either!(self, it => it.import(bundle).await)
    }

    /// Takes a check a page further. False once there is no more to check.
    pub async fn check(&self, check: Check) -> Result<(Check, bool)> {
        either!(self, it => it.check(check).await)
    }

    /// Begins a copy, whose calls block. The caller sees to it that there is only one.
    pub fn copy(&self) -> Result<Copying> {
        match &self.backend {
            Backend::Local(local) => local.copy(),
            Backend::Shared(_) => Err(InboxError::NoFile),
        }
    }

    /// Has Postgres free the room of what has been removed. False with a file, which takes a copy.
    pub async fn vacuum(&self) -> Result<bool> {
        match &self.backend {
            Backend::Local(_) => Ok(false),
            Backend::Shared(shared) => shared.vacuum().await.map(|()| true),
        }
    }
}
