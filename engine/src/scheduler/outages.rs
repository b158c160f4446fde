//! What operators are told about each database.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::event::{Moment, Name};

#[derive(Debug, Clone, Default)]
pub enum Reach {
    #[default]
    Unchecked,
    Up,
    Down {
        since: Moment,
        reason: String,
    },
}

#[derive(Default)]
pub struct Outages(Mutex<BTreeMap<Name, Reach>>);

impl Outages {
    pub fn of(&self, database: &str) -> Reach {
        self.0.lock().get(database).cloned().unwrap_or_default()
    }

    /// Logs only what is news.
    pub(super) fn note(&self, name: &Name, state: Result<(), String>) {
        let (database, mut all) = (&**name, self.0.lock());
        let reach = all.entry(name.clone()).or_default();
        *reach = match (state, &*reach) {
            (Ok(()), Reach::Down { .. }) => {
                tracing::info!(database, "the database is back, and its handlers resume");
                Reach::Up
            }
            (Ok(()), _) => Reach::Up,
            (Err(reason), Reach::Down { reason: known, .. }) if reason == *known => return,
            (Err(reason), was) => {
                tracing::warn!(
                    database,
                    reason,
                    "the database is away; intake goes on, and its handlers wait"
                );
                let since =
                    if let Reach::Down { since, .. } = was { *since } else { Moment::now() };
                Reach::Down { since, reason }
            }
        };
    }
}
