//! When each source was first served, and when it was last heard from, across restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::config::{LiveConfig, Source};
use crate::event::{Moment, Name};
use crate::inbox::{self, Inbox};

const NOTE: &str = "sources";
const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub since: Moment,
    /// Its last accepted request, or else `since`. A swept event is no request.
    pub silent_since: Moment,
}

type Entries = BTreeMap<Name, Entry>;

pub struct Roster {
    config: LiveConfig,
    inbox: Inbox,
    saved: OnceCell<Mutex<Entries>>,
}

impl Roster {
    pub fn new(config: LiveConfig, inbox: Inbox) -> Self {
        Self { config, inbox, saved: OnceCell::new() }
    }

    pub async fn entry(&self, source: &Source) -> inbox::Result<Entry> {
        let traffic = source.traffic();
        let first = Entry { since: traffic.since(), silent_since: traffic.since() };
        let saved = self.saved().await?.lock().get(&source.name).copied().unwrap_or(first);
        traffic.backdate(saved.since);
        Ok(Entry { silent_since: saved.silent_since.max(traffic.last_accepted()), ..saved })
    }

    /// Runs as long as the engine does.
    pub async fn run(&self) {
        loop {
            // The inbox has logged its trouble, and the next turn tries again.
            let _ = self.save().await;
            tokio::time::sleep(SAVE_EVERY).await;
        }
    }

    pub async fn save(&self) -> inbox::Result<()> {
        let saved = self.saved().await?;
        // Other nodes hear from the sources too. If one's write undoes another's, the next mends it.
        let stored: Entries = self.inbox.note(NOTE).await?.unwrap_or_default();
        let mut entries = stored.clone();
        for (name, source) in &self.config.load_full().sources {
            let own = self.entry(source).await?;
            let entry = entries.entry(name.clone()).or_insert(own);
            (entry.since, entry.silent_since) =
                (own.since.min(entry.since), own.silent_since.max(entry.silent_since));
        }
        if entries != stored {
            self.inbox.set_note(NOTE, &entries).await?;
        }
        *saved.lock() = entries;
        Ok(())
    }

    async fn saved(&self) -> inbox::Result<&Mutex<Entries>> {
        let load = async || Ok(Mutex::new(self.inbox.note(NOTE).await?.unwrap_or_default()));
        self.saved.get_or_try_init(load).await
    }
}
