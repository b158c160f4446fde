//! This node's hold on the inbox: its connections, whether they work, and the leases that it renews.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Shared;
use super::bell::Bell;
use super::heartbeat::Heart;
use super::session::{Pool, Session};
use crate::event::Name;
use crate::inbox::{InboxError, Result, Signals};
use crate::runner::Database;

const WORK_CONNECTIONS: usize = 6;

#[derive(Clone, PartialEq)]
pub enum Health {
    Untried,
    Open,
    Away(String),
    /// No wait will mend it.
    Refused(String),
    Closed,
}

pub struct Node {
    pub id: i64,
    pub processes: bool,
    /// Apart, so that neither searches nor claims can hold up an ack or a heartbeat.
    pub intake: Pool,
    pub work: Pool,
    pub own: Pool,
    pub inbox_id: AtomicU64,
    pub health: watch::Sender<Health>,
    pub signals: Arc<Signals>,
    pub heart: Heart,
    pub bell: Bell,
    /// The tokens of its leases.
    pub held: Mutex<HashSet<i64>>,
    /// Rows of the small tables that it has left dead since it last vacuumed them.
    pub churn: AtomicUsize,
}

impl Node {
    pub fn new(
        database: Arc<Database>,
        home: ArbiterHandle,
        processes: bool,
        signals: Arc<Signals>,
    ) -> Self {
        Self {
            id: fastrand::i64(0..),
            processes,
            intake: Pool::new(database.clone(), home.clone(), 1),
            work: Pool::new(database.clone(), home.clone(), WORK_CONNECTIONS),
            own: Pool::new(database, home, 1),
            inbox_id: AtomicU64::new(0),
            health: watch::Sender::new(Health::Untried),
            signals,
            heart: Heart::default(),
            bell: Bell::default(),
            held: Mutex::default(),
            churn: AtomicUsize::new(0),
        }
    }

    /// Runs for as long as the node does.
    pub async fn keep(self: Arc<Self>) {
        tokio::join!(
            self.keep_beating(),
            self.keep_listening(),
            self.keep_ringing(),
            self.keep_tidy()
        );
    }

    pub fn is_open(&self) -> bool {
        *self.health.borrow() == Health::Open
    }

    pub async fn until_tried(&self) {
        let _ = self.health.subscribe().wait_for(|health| *health != Health::Untried).await;
    }

    /// Logs only what is news.
    pub fn set_health(&self, next: Health) {
        self.health.send_if_modified(|health| {
            match (&*health, &next) {
                (known, next) if known == next || *known == Health::Closed => return false,
                (Health::Untried, Health::Refused(_)) => {}
                (_, Health::Away(reason) | Health::Refused(reason)) => {
                    tracing::error!(reason, "the inbox's database is away, so senders get 503");
                }
                (Health::Away(_), Health::Open) => tracing::info!("the inbox's database is back"),
                _ => {}
            }
            [&self.intake, &self.work].into_iter().for_each(Pool::forget_idle);
            *health = next;
            true
        });
    }

    pub async fn session(&self) -> Result<Session> {
        self.until_tried().await;
        self.session_from(&self.work).await
    }

    pub async fn session_from(&self, pool: &Pool) -> Result<Session> {
        let health = self.health.borrow().clone();
        match health {
            Health::Open => pool.take().await,
            Health::Away(reason) | Health::Refused(reason) => Err(InboxError::Away(reason)),
            Health::Untried | Health::Closed => Err(InboxError::Closed),
        }
    }

    /// A new lease's token.
    pub fn hold(&self) -> i64 {
        let token = fastrand::i64(..);
        self.held.lock().insert(token);
        token
    }

    /// `settled` is whether the lease's row has gone.
    pub fn let_go(&self, token: i64, handler: &Name, settled: bool) {
        if settled {
            self.wake([handler.clone()]);
        } else {
            self.bell.give_back(token, handler.clone());
        }
        self.held.lock().remove(&token);
    }
}

impl Shared {
    pub fn id(&self) -> u64 {
        self.node.inbox_id.load(Ordering::Relaxed)
    }

    pub fn problem(&self) -> Option<String> {
        match &*self.node.health.borrow() {
            Health::Open => None,
            Health::Away(reason) | Health::Refused(reason) => {
                Some(InboxError::Away(reason.clone()).to_string())
            }
            Health::Untried | Health::Closed => {
                Some("it is not connected to the inbox's database".to_owned())
            }
        }
    }

    /// The error is why it never will be.
    pub async fn until_open(&self) -> std::result::Result<(), String> {
        let mut health = self.node.health.subscribe();
        let decided = health.wait_for(|health| matches!(health, Health::Open | Health::Refused(_)));
        match decided.await.as_deref() {
            Ok(Health::Refused(reason)) => Err(reason.clone()),
            _ => Ok(()),
        }
    }
}
