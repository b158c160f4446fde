//! Which deliveries are being run, and which handlers have news.
//!
//! Leases live in memory: after a crash, nothing is being run.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::event::{Name, Seq};

/// An event, and a hash of its ordering key.
type Leased = (Seq, Option<u64>);

/// What one handler's leases hold.
#[derive(Default)]
pub(super) struct Held {
    seqs: HashSet<Seq>,
    keys: HashMap<u64, usize>,
    /// One for each lease of a replay's deliveries.
    replays: Vec<u32>,
}

impl Held {
    pub fn has(&self, seq: Seq) -> bool {
        self.seqs.contains(&seq)
    }

    pub fn has_key(&self, key: u64) -> bool {
        self.keys.contains_key(&key)
    }

    pub fn has_replay(&self, replay: u32) -> bool {
        self.replays.contains(&replay)
    }

    fn add(&mut self, (seq, key): Leased) {
        self.seqs.insert(seq);
        if let Some(key) = key {
            *self.keys.entry(key).or_default() += 1;
        }
    }

    fn remove(&mut self, (seq, key): Leased) {
        self.seqs.remove(&seq);
        if let Some(Entry::Occupied(mut count)) = key.map(|key| self.keys.entry(key)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Leases {
    held: Mutex<HashMap<Name, Arc<Mutex<Held>>>>,
    woken: Mutex<HashSet<Name>>,
    bell: Notify,
}

impl Leases {
    /// Leases what `choose` picks, given what is leased already. No lease of this handler can end
    /// meanwhile, so a snapshot taken inside it shows every settled delivery as settled.
    pub fn take<T, E>(
        self: &Arc<Self>,
        handler: Name,
        choose: impl FnOnce(&Held) -> Result<(Vec<Leased>, Option<u32>, T), E>,
    ) -> Result<(Lease, T), E> {
        let held = self.held_by(&handler);
        let mut locked = held.lock();
        let (leased, replay, rest) = choose(&locked)?;
        locked.replays.extend(replay);
        for &it in &leased {
            locked.add(it);
        }
        drop(locked);
        Ok((Lease { handler, replay, leased, held, leases: self.clone() }, rest))
    }

    pub fn held_by(&self, handler: &Name) -> Arc<Mutex<Held>> {
        self.held.lock().entry(handler.clone()).or_default().clone()
    }

    pub fn any_held(&self, handler: &str) -> bool {
        let held = self.held.lock().get(handler).cloned();
        held.is_some_and(|held| !held.lock().seqs.is_empty())
    }

    pub fn wake(&self, handlers: impl IntoIterator<Item = Name>) {
        let mut woken = self.woken.lock();
        woken.extend(handlers);
        if !woken.is_empty() {
            self.bell.notify_one();
        }
    }

    pub async fn woken(&self) -> Vec<Name> {
        self.bell.notified().await;
        self.woken.lock().drain().collect()
    }
}

/// The sole right to settle some deliveries. Dropping it, as a panic does, frees them to run again.
pub struct Lease {
    pub(super) handler: Name,
    /// The replay that they belong to.
    pub(super) replay: Option<u32>,
    /// In the order of arrival.
    leased: Vec<Leased>,
    held: Arc<Mutex<Held>>,
    leases: Arc<Leases>,
}

impl Lease {
    pub(super) fn covers(&self, seq: Seq) -> bool {
        self.leased.binary_search_by_key(&seq, |it| it.0).is_ok()
    }

    /// Gives back all but the first `count`. True if that is any.
    pub(super) fn truncate(&mut self, count: usize) -> bool {
        let (mut held, any) = (self.held.lock(), count < self.leased.len());
        for it in self.leased.drain(count..) {
            held.remove(it);
        }
        any
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(replay) = self.replay {
            let replays = &mut self.held.lock().replays;
            replays.iter().position(|&other| other == replay).map(|at| replays.swap_remove(at));
        }
        if self.truncate(0) {
            self.leases.wake([self.handler.clone()]);
        }
    }
}
