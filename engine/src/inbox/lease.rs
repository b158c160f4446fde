//! Which deliveries are being run, and which handlers have news.
//!
//! Leases live in memory: after a crash, nothing is being run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::event::{Name, Seq};

type Held = Arc<Mutex<HashSet<Seq>>>;

#[derive(Default)]
pub(super) struct Leases {
    held: Mutex<HashMap<Name, Held>>,
    woken: Mutex<HashSet<Name>>,
    bell: Notify,
}

impl Leases {
    /// Leases what `choose` picks, given what is leased already. No lease of this handler can end
    /// meanwhile, so a snapshot taken inside it shows every settled delivery as settled.
    pub fn take<T, E>(
        self: &Arc<Self>,
        handler: Name,
        choose: impl FnOnce(&HashSet<Seq>) -> Result<(Vec<Seq>, T), E>,
    ) -> Result<(Lease, T), E> {
        let held = self.held.lock().entry(handler.clone()).or_default().clone();
        let mut locked = held.lock();
        let (seqs, rest) = choose(&locked)?;
        locked.extend(&seqs);
        drop(locked);
        Ok((Lease { handler, seqs, held, leases: self.clone() }, rest))
    }

    pub fn any_held(&self, handler: &str) -> bool {
        let held = self.held.lock().get(handler).cloned();
        held.is_some_and(|held| !held.lock().is_empty())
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
    pub(super) seqs: Vec<Seq>,
    held: Held,
    leases: Arc<Leases>,
}

impl Lease {
    /// Gives back all but the first `count`.
    pub(super) fn truncate(&mut self, count: usize) {
        let mut held = self.held.lock();
        for seq in self.seqs.drain(count..) {
            held.remove(&seq);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.seqs.is_empty() {
            self.truncate(0);
            self.leases.wake([self.handler.clone()]);
        }
    }
}
