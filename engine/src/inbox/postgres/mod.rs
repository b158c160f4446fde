//! The inbox in Postgres, which any number of nodes share. Postgres does all the coordinating.
//!
//! A write locks the rows that it may change, runs the same rules on them as the file does, and
//! saves the difference. While the database is away, every operation fails at once.

mod bell;
mod check;
mod claim;
mod heartbeat;
mod intake;
mod load;
mod modules;
mod node;
mod read;
mod rows;
mod save;
mod schema;
mod search;
mod session;
mod tidy;
mod turn;
mod window;
mod workset;

use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use sqlx::postgres::PgRow;
use tokio::sync::oneshot;

pub use claim::Token;
use intake::{Accept, InboxStore};
use node::Node;
use rows::owner;
use session::{Pool, Query, Sync};

use super::rules::{self, Records, Touches};
use super::{Admission, Arrival, Bundle, InboxError, Result, Signals};
use crate::runner::Database;
use crate::supervisor::{Supervised, Supervisor};

/// For work that is as large as a module or a table.
const LONG: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct Shared {
    node: Arc<Node>,
    actor: Supervised<InboxStore>,
}

/// Does what a node does when it first connects.
pub async fn try_shared(database: Arc<Database>) -> Result<()> {
    Pool::new(database, Arbiter::current(), 1).take().await?.migrate().await.map(drop)
}

impl Shared {
    /// It connects in the background, so that the node listens even while the database is away.
    pub fn open(
        database: Arc<Database>,
        processes: bool,
        signals: Arc<Signals>,
        supervisor: &Supervisor,
    ) -> Self {
        let home = Arbiter::new().handle();
        let node = Arc::new(Node::new(database, home.clone(), processes, signals));
        let for_actor = node.clone();
        Self {
            node,
            actor: supervisor
                .start("InboxStore", &home, move || InboxStore::new(for_actor.clone())),
        }
    }

    pub fn accept(
        &self,
        arrivals: Vec<Arrival>,
    ) -> impl Future<Output = Result<Vec<Vec<Admission>>>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.actor.tell(Accept { arrivals, reply });
        async { answer.await.map_err(|_| InboxError::NotWritten) }
    }

    pub async fn import(&self, bundle: Bundle) -> Result<u64> {
        let events = bundle.events.iter().map(|(event, _)| event);
        let import = |records: &mut dyn Records| rules::import(records, bundle.clone());
        self.node.add(&self.node.work, events, bundle.requests.len(), import).await
    }

    pub async fn write<T>(
        &self,
        touches: Touches,
        change: impl FnOnce(&mut dyn Records) -> Result<T>,
    ) -> Result<T> {
        let mut session = self.node.session().await?;
        session.begin(Sync::Wait).await?;
        let mut workset = session.load(&touches).await?;
        let result = change(&mut workset)?;
        let woken = session.save(&workset).await?;
        session.commit().await?;
        self.node.note_churn(touches.events.len());
        self.node.wake(woken.into_iter().chain(touches.handler));
        Ok(result)
    }

    pub async fn set_note(&self, name: String, json: Vec<u8>) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET json = $2",
        );
        self.fetch(query.bind(name).bind(json)).await.map(drop)
    }

    /// Makes the outcomes that are still on their way from any node count for nothing.
    pub async fn revoke_leases(&self, handler: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM leases WHERE owner = $1").bind(owner(handler));
        self.fetch(query).await.map(drop)
    }

    /// Runs one statement, as a transaction of its own.
    async fn fetch(&self, query: Query<'_>) -> Result<Vec<PgRow>> {
        self.node.session().await?.fetch(query).await
    }
}
