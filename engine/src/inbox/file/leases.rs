//! The file's leases. They live in memory: after a crash, nothing is being run.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::Name;
use crate::inbox::Signals;
use crate::inbox::lease::{Held, Leased};

pub struct Leases {
    held: Mutex<HashMap<Name, Arc<Mutex<Held>>>>,
    signals: Arc<Signals>,
}

impl Leases {
    pub fn new(signals: Arc<Signals>) -> Self {
        Self { held: Mutex::default(), signals }
    }

    /// No lease of the handler's can end while this is locked, so a snapshot that is taken meanwhile
    /// shows every settled delivery as settled.
    pub fn held_by(&self, handler: &Name) -> Arc<Mutex<Held>> {
        self.held.lock().entry(handler.clone()).or_default().clone()
    }

    pub fn give_back(&self, handler: &Name, leased: &[Leased], replay: Option<u32>) {
        self.held_by(handler).lock().remove(leased, replay);
        self.signals.wake((!leased.is_empty()).then(|| handler.clone()));
    }
}
