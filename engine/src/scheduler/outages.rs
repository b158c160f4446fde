//! What operators are told about each database, and the hosts that each handler calls.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::event::{Moment, Name};

#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub enum Reach {
    #[default]
    Unchecked,
    Up,
    Down {
        since: Moment,
        reason: String,
    },
}

impl Reach {
    /// Takes in how things stand, and returns that if it is news.
    fn update(&mut self, state: Result<(), String>) -> Option<Result<(), String>> {
        let (since, known) = match std::mem::replace(self, Self::Up) {
            Self::Down { since, reason } => (since, Err(reason)),
            _ => (Moment::now(), Ok(())),
        };
        if let Err(reason) = state.clone() {
            *self = Self::Down { since, reason };
        }
        (state != known).then_some(state)
    }
}

#[derive(Default)]
pub struct Outages {
    databases: Mutex<BTreeMap<Name, Reach>>,
    /// By handler.
    targets: Mutex<BTreeMap<Name, Reach>>,
}

impl Outages {
    pub fn of(&self, database: &str) -> Reach {
        self.databases.lock().get(database).cloned().unwrap_or_default()
    }

    /// Why a handler's outside calls are failing, if they are.
    pub fn of_target(&self, handler: &str) -> Option<String> {
        match self.targets.lock().get(handler)? {
            Reach::Down { reason, .. } => Some(reason.clone()),
            _ => None,
        }
    }

    pub(super) fn note(&self, name: &Name, state: Result<(), String>) {
        let database = &**name;
        match self.databases.lock().entry(name.clone()).or_default().update(state) {
            Some(Ok(())) => {
                tracing::info!(database, "the database is back, and its handlers resume");
            }
            Some(Err(reason)) => {
                tracing::warn!(
                    database,
                    reason,
                    "the database is away; intake goes on, and its handlers wait"
                );
            }
            None => {}
        }
    }

    pub(super) fn note_target(&self, name: &Name, state: Result<(), String>) {
        let handler = &**name;
        match self.targets.lock().entry(name.clone()).or_default().update(state) {
            Some(Ok(())) => tracing::info!(handler, "the handler's target is back, and it resumes"),
            Some(Err(reason)) => {
                tracing::warn!(
                    handler,
                    reason,
                    "the handler's target is down; its deliveries wait"
                );
            }
            None => {}
        }
    }
}
