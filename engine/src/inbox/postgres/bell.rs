//! The bell that nodes wake each other with. A ring that is lost, the next heartbeat makes good.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Shared;
use super::heartbeat::WHILE_AWAY;
use super::node::{Health, Node};
use crate::event::Name;
use crate::inbox::{InboxError, Result};

/// It rings at once, and then no sooner than this.
const BETWEEN_RINGS: Duration = Duration::from_millis(5);
const CHANNEL: &str = "hookmoor_inbox";
/// In place of a handler's name, it says that a deploy, a replay or an erasure has been made.
const CHANGED: &str = "!";
/// A notification holds 8,000 bytes, and a name 64.
const NAMES_IN_A_RING: usize = 100;

#[derive(Default)]
pub struct Bell {
    to_ring: Mutex<HashSet<Name>>,
    /// Leases that ended with nothing to settle, and whose rows remain.
    given_back: Mutex<Vec<(i64, Name)>>,
    wanted: Notify,
}

impl Bell {
    pub fn give_back(&self, token: i64, handler: Name) {
        self.given_back.lock().push((token, handler));
        self.wanted.notify_one();
    }

    pub fn take_given_back(&self) -> (Vec<i64>, Vec<Name>) {
        self.given_back.lock().drain(..).unzip()
    }

    fn ring_for(&self, names: impl IntoIterator<Item = Name>) {
        self.to_ring.lock().extend(names);
        self.wanted.notify_one();
    }
}

impl Shared {
    /// Tells the other nodes of a deploy, a replay or an erasure.
    pub fn announce_change(&self) {
        self.node.bell.ring_for([CHANGED.into()]);
    }
}

impl Node {
    /// Tells every node that these handlers may have work.
    pub fn wake(&self, handlers: impl IntoIterator<Item = Name>) {
        let handlers = Vec::from_iter(handlers);
        if !handlers.is_empty() {
            self.signals.wake(handlers.iter().cloned());
            self.bell.ring_for(handlers);
        }
    }

    pub async fn keep_listening(&self) {
        let mut health = self.health.subscribe();
        loop {
            let _ = health.wait_for(|health| *health == Health::Open).await;
            // A connection that has been cut off says nothing, but the heartbeat notices.
            tokio::select! {
                Err(error) = self.listen() => tracing::debug!(%error, "cannot listen for other nodes"),
                _ = health.changed() => {}
            }
            tokio::time::sleep(WHILE_AWAY).await;
        }
    }

    async fn listen(&self) -> Result<()> {
        let mut listener = self.own.database.listener("inbox bell").await?;
        listener.listen(CHANNEL).await?;
        while let Some(ring) = listener.try_recv().await? {
            let mut words = ring.payload().split(' ');
            if words.next() == Some(&self.id.to_string()) {
                continue;
            }
            for word in words {
                if word == CHANGED {
                    self.signals.change();
                    self.heart.hurry();
                } else {
                    self.signals.wake([word.into()]);
                }
            }
        }
        Err(InboxError::Closed)
    }

    /// Apart from the commits that cause it, since Postgres lets only one that notifies sync at a time.
    pub async fn keep_ringing(&self) {
        loop {
            self.bell.wanted.notified().await;
            // What is lost here, a heartbeat or a lease's lapse makes good.
            let _ = self.ring().await;
            tokio::time::sleep(BETWEEN_RINGS).await;
        }
    }

    async fn ring(&self) -> Result<()> {
        let mut session = self.session_from(&self.own).await?;
        let (tokens, handlers) = self.bell.take_given_back();
        if !tokens.is_empty() {
            let sql = "DELETE FROM leases WHERE token = ANY ($1) RETURNING set_config('synchronous_commit', 'off', true)";
            session.fetch(sqlx::query(sql).bind(tokens)).await?;
            self.wake(handlers);
        }
        let names: Vec<Name> = self.bell.to_ring.lock().drain().collect();
        for names in names.chunks(NAMES_IN_A_RING) {
            let sql = "SELECT pg_notify($1, $2), set_config('synchronous_commit', 'off', true)";
            let payload = format!("{} {}", self.id, names.join(" "));
            session.fetch(sqlx::query(sql).bind(CHANNEL).bind(payload)).await?;
        }
        Ok(())
    }
}
