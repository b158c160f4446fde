//! What a source has been sent. A reload hands it on to the source's successor.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::event::Moment;

/// A source's requests since the engine started, and when it was first served, which may be earlier.
pub struct Traffic {
    since: AtomicU64,
    accepted: AtomicU64,
    refused: AtomicU64,
    last_accepted: AtomicU64,
}

impl Default for Traffic {
    fn default() -> Self {
        let (accepted, refused, last_accepted) = Default::default();
        Self { since: Moment::now().millis().into(), accepted, refused, last_accepted }
    }
}

impl Traffic {
    pub fn note(&self, accepted: bool) {
        if accepted {
            self.accepted.fetch_add(1, Ordering::Relaxed);
            self.last_accepted.store(Moment::now().millis(), Ordering::Relaxed);
        } else {
            self.refused.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn since(&self) -> Moment {
        Moment::from_millis(self.since.load(Ordering::Relaxed))
    }

    /// An earlier run, or another node, has served it since then.
    pub fn backdate(&self, since: Moment) {
        self.since.fetch_min(since.millis(), Ordering::Relaxed);
    }

    pub fn last_accepted(&self) -> Moment {
        Moment::from_millis(self.last_accepted.load(Ordering::Relaxed))
    }

    /// The accepted, and the refused.
    pub fn counts(&self) -> [u64; 2] {
        [&self.accepted, &self.refused].map(|count| count.load(Ordering::Relaxed))
    }
}
