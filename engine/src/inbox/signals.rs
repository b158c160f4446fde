//! News from the inbox, so that nothing has to poll it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::event::Name;

#[derive(Default)]
pub struct Signals {
    woken: Mutex<HashSet<Name>>,
    bell: Notify,
    changes: watch::Sender<()>,
    requests: AtomicU64,
}

impl Signals {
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

    pub fn count_requests(&self, count: usize) {
        self.requests.fetch_add(count as u64, Ordering::Relaxed);
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    pub fn change(&self) {
        self.changes.send_replace(());
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
