//! Leases: which deliveries are being run.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::file::Leases;
use super::postgres::Token;
use super::{InboxError, Result};
use crate::event::{Delivery, Event, Job, Name, Request, Seq, State};

/// An event, and a hash of its ordering key.
pub(super) type Leased = (Seq, Option<u64>);

/// The sole right to settle some deliveries. Dropping it, as a panic does, frees them to run again.
pub struct Lease {
    pub(super) handler: Name,
    /// The replay that they belong to.
    pub(super) replay: Option<u32>,
    /// In the order of arrival.
    pub(super) leased: Vec<Leased>,
    pub(super) tenure: Tenure,
}

pub(super) enum Tenure {
    Local(Arc<Leases>),
    /// None if it holds nothing.
    Shared(Option<Token>),
}

impl Lease {
    /// A number that none of the handler's other batches has, where other nodes run some.
    pub fn lane(&self) -> Option<usize> {
        if let Tenure::Shared(Some(token)) = &self.tenure { Some(token.lane) } else { None }
    }

    pub(super) fn covers(&self, seq: Seq) -> bool {
        self.leased.binary_search_by_key(&seq, |it| it.0).is_ok()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Tenure::Local(leases) = &self.tenure
            && !self.leased.is_empty()
        {
            leases.give_back(&self.handler, &self.leased, self.replay);
        }
    }
}

/// What one handler's leases hold.
#[derive(Default)]
pub struct Held {
    seqs: HashSet<Seq>,
    keys: HashMap<u64, usize>,
    /// One for each lease of a replay's deliveries.
    replays: Vec<u32>,
}

impl Held {
    pub fn len(&self) -> usize {
        self.seqs.len()
    }

    pub fn has(&self, seq: Seq) -> bool {
        self.seqs.contains(&seq)
    }

    pub fn has_key(&self, key: u64) -> bool {
        self.keys.contains_key(&key)
    }

    pub fn has_replay(&self, replay: u32) -> bool {
        self.replays.contains(&replay)
    }

    pub fn add(&mut self, leased: &[Leased], replay: Option<u32>) {
        self.replays.extend(replay);
        self.seqs.extend(leased.iter().map(|it| it.0));
        for key in leased.iter().filter_map(|it| it.1) {
            *self.keys.entry(key).or_default() += 1;
        }
    }

    pub fn remove(&mut self, leased: &[Leased], replay: Option<u32>) {
        if let Some(at) = self.replays.iter().position(|&other| Some(other) == replay) {
            self.replays.swap_remove(at);
        }
        for (seq, key) in leased {
            self.seqs.remove(seq);
            if let Some(Entry::Occupied(mut count)) = key.map(|key| self.keys.entry(key)) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }
}

/// The jobs for as many of the chosen events as fit in `budget`, or have a `request`. Those of one
/// request share it.
pub(super) fn jobs(
    events: impl Iterator<Item = (Seq, Event)>,
    handler: &Name,
    replay: Option<u32>,
    budget: usize,
    request: impl Fn(u64) -> Result<Option<Request>>,
) -> Result<Vec<Job>> {
    let (mut jobs, mut bytes) = (Vec::<Job>::with_capacity(events.size_hint().0), 0);
    // One that is read after it was chosen may have been erased meanwhile.
    for (seq, event) in events.filter(|(_, event)| event.gone.is_none()) {
        let delivery = match (replay, event.delivery(handler)) {
            (Some(replay), earlier) => Delivery::replayed(earlier, handler, replay),
            (None, Some(delivery @ Delivery { state: State::Pending(_), .. })) => delivery.clone(),
            (None, _) => continue,
        };
        let request = match jobs.last() {
            Some(last) if last.event.content.request == event.content.request => {
                last.request.clone()
            }
            _ if bytes >= budget => break,
            last => match request(event.content.request)? {
                Some(request) => {
                    bytes += request.size();
                    Arc::new(request)
                }
                None if last.is_some() => break,
                None => return Err(InboxError::NoSuchRequest),
            },
        };
        jobs.push(Job { seq, event, delivery, request });
    }
    Ok(jobs)
}
