//! This node's part in the cluster: its heartbeat, its leases, and the bell that nodes wake each other with.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use sqlx::Row;
use tokio::sync::{Notify, watch};

use super::Shared;
use super::rows::{bound, number};
use super::session::{Pool, Session};
use crate::event::{Moment, Name};
use crate::inbox::queues::Queue;
use crate::inbox::{InboxError, Member, Result, Signals};
use crate::runner::Database;

const BEAT: Duration = Duration::from_secs(1);
const WHILE_AWAY: Duration = Duration::from_millis(250);
/// For how long after its last beat a node keeps its batches, and the lead.
pub const LEASE: Duration = Duration::from_secs(10);
/// It stops leading well before another may start.
const LEADS_FOR: Duration = Duration::from_secs(6);
/// The bell rings at once, and then no sooner than this.
const BETWEEN_RINGS: Duration = Duration::from_millis(5);
const LAST_OUTCOMES: Duration = Duration::from_secs(2);
const CHANNEL: &str = "hookmoor_inbox";
/// In place of a handler's name, it says that a deploy or a replay has been made.
const CHANGED: &str = "!";
/// A notification holds 8,000 bytes, and a name 64.
const NAMES_IN_A_RING: usize = 100;
const WORK_CONNECTIONS: usize = 6;

/// The handlers that it returns have work that a lost ring, or a lost node, may have left waiting.
const HEARTBEAT: &str = "
    WITH renewed AS (
        UPDATE leases SET until = now() + make_interval(secs => $3)
        WHERE token IN (SELECT token FROM leases WHERE token = ANY ($2) FOR UPDATE SKIP LOCKED)
    ), seen AS (
        INSERT INTO nodes (id, address, processes, report) VALUES ($1, host(inet_client_addr()), $4, $5)
        ON CONFLICT (id) DO UPDATE SET seen_at = now(), report = CASE WHEN nodes.report = $5 THEN nodes.report ELSE $5 END
    ), led AS (
        UPDATE head SET leader = $1, leader_until = now() + make_interval(secs => $3)
        WHERE id IN (SELECT id FROM head WHERE leader = $1 OR leader_until < now() FOR UPDATE SKIP LOCKED)
          AND ($4 OR NOT EXISTS (SELECT FROM nodes WHERE processes AND seen_at > now() - make_interval(secs => $3)))
        RETURNING 1
    )
    SELECT EXISTS (TABLE led), set_config('synchronous_commit', 'off', true), ARRAY(
        SELECT name FROM handlers h
        WHERE EXISTS (SELECT FROM queues WHERE owner = h.owner AND queue = ANY ($6))
           OR EXISTS (SELECT FROM queues WHERE owner = h.owner AND queue = $7 AND rank <= $8)
           OR EXISTS (SELECT FROM replays WHERE owner = h.owner AND running))";

#[derive(Clone)]
enum Health {
    Untried,
    Open,
    Away(String),
    /// No wait will mend it.
    Refused(String),
    Closed,
}

pub struct Node {
    id: i64,
    processes: bool,
    /// Apart, so that neither searches nor claims can hold up an ack or a heartbeat.
    pub intake: Pool,
    pub work: Pool,
    own: Pool,
    inbox_id: AtomicU64,
    health: watch::Sender<Health>,
    signals: Arc<Signals>,
    state: Mutex<State>,
    bell: Notify,
    /// Rows of the small tables that it has left dead since it last vacuumed them.
    pub churn: AtomicUsize,
}

#[derive(Default)]
struct State {
    held: HashSet<i64>,
    /// Leases that ended with nothing to settle, and whose rows remain.
    dropped: Vec<(i64, Name)>,
    to_ring: HashSet<Name>,
    report: Vec<u8>,
    leads_until: Option<Instant>,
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
            state: Mutex::default(),
            bell: Notify::new(),
            churn: AtomicUsize::new(0),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(*self.health.borrow(), Health::Open)
    }

    pub async fn until_tried(&self) {
        let _ = self.health.subscribe().wait_for(|health| !matches!(health, Health::Untried)).await;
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

    /// Tells every node that these handlers may have work.
    pub fn wake(&self, handlers: impl IntoIterator<Item = Name>) {
        let handlers = Vec::from_iter(handlers);
        if !handlers.is_empty() {
            self.signals.wake(handlers.iter().cloned());
            self.state.lock().to_ring.extend(handlers);
            self.bell.notify_one();
        }
    }

    /// A new lease's token.
    pub fn hold(&self) -> i64 {
        let token = fastrand::i64(..);
        self.state.lock().held.insert(token);
        token
    }

    pub fn let_go(&self, token: i64, handler: &Name, settled: bool) {
        self.state.lock().held.remove(&token);
        if settled {
            return self.wake([handler.clone()]);
        }
        self.state.lock().dropped.push((token, handler.clone()));
        self.bell.notify_one();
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

    async fn keep_beating(&self) {
        loop {
            let next = match self.beat().await {
                Ok(()) => Health::Open,
                Err(error @ (InboxError::NewerFormat { .. } | InboxError::Pooled)) => {
                    Health::Refused(error.to_string())
                }
                Err(InboxError::Away(reason)) => Health::Away(reason),
                Err(error) => Health::Away(error.to_string()),
            };
            let pause = if matches!(next, Health::Open) { BEAT } else { WHILE_AWAY };
            self.health.send_if_modified(|health| self.change_health(health, next));
            tokio::time::sleep(pause).await;
        }
    }

    /// Logs only what is news.
    fn change_health(&self, health: &mut Health, next: Health) -> bool {
        match (&*health, &next) {
            (Health::Closed, _) | (Health::Open, Health::Open) => return false,
            (Health::Away(known), Health::Away(reason)) if known == reason => return false,
            (_, Health::Away(reason)) => {
                tracing::error!(reason, "the inbox's database is away, so senders get 503");
            }
            (Health::Away(_), Health::Open) => tracing::info!("the inbox's database is back"),
            _ => {}
        }
        [&self.intake, &self.work].into_iter().for_each(Pool::forget_idle);
        *health = next;
        true
    }

    async fn beat(&self) -> Result<()> {
        let (mut session, began) = (self.own.take().await?, Instant::now());
        if matches!(*self.health.borrow(), Health::Closed) {
            return Err(InboxError::Closed);
        }
        if !self.is_open() {
            self.inbox_id.store(session.migrate().await?, Ordering::Relaxed);
        }
        let (held, report) = {
            let state = self.state.lock();
            (state.held.iter().copied().collect::<Vec<_>>(), state.report.clone())
        };
        let query = (sqlx::query(HEARTBEAT).bind(self.id).bind(held).bind(LEASE.as_secs_f64()))
            .bind(self.processes)
            .bind(report)
            .bind([Queue::Arrivals as i16, Queue::Behind as i16])
            .bind(Queue::Timers as i16)
            .bind(bound(Moment::now().millis()));
        let row = &session.fetch(query).await?[0];
        if row.try_get(0)? {
            self.state.lock().leads_until = Some(began + LEADS_FOR);
        }
        self.signals.wake(row.try_get::<Vec<String>, _>(2)?.into_iter().map(Name::from));
        self.signals.change();
        Ok(())
    }

    async fn keep_listening(&self) {
        loop {
            let _ = self.health.subscribe().wait_for(|health| matches!(health, Health::Open)).await;
            let mut health = self.health.subscribe();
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
                } else {
                    self.signals.wake([word.into()]);
                }
            }
        }
        Err(InboxError::Closed)
    }

    /// Apart from the commits that cause it, since Postgres lets only one that notifies sync at a time.
    async fn keep_ringing(&self) {
        loop {
            self.bell.notified().await;
            // What is lost here, a heartbeat or a lease's lapse makes good.
            let _ = self.ring().await;
            tokio::time::sleep(BETWEEN_RINGS).await;
        }
    }

    async fn ring(&self) -> Result<()> {
        let (tokens, handlers): (Vec<i64>, Vec<Name>) =
            std::mem::take(&mut self.state.lock().dropped).into_iter().unzip();
        let mut session = self.session_from(&self.own).await?;
        if !tokens.is_empty() {
            let sql = "DELETE FROM leases WHERE token = ANY ($1) RETURNING set_config('synchronous_commit', 'off', true)";
            session.fetch(sqlx::query(sql).bind(tokens)).await?;
            self.wake(handlers);
        }
        let names = Vec::from_iter(std::mem::take(&mut self.state.lock().to_ring));
        for names in names.chunks(NAMES_IN_A_RING) {
            let query = sqlx::query(
                "SELECT pg_notify($1, $2), set_config('synchronous_commit', 'off', true)",
            );
            session
                .fetch(query.bind(CHANNEL).bind(format!("{} {}", self.id, names.join(" "))))
                .await?;
        }
        Ok(())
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
        match health
            .wait_for(|health| matches!(health, Health::Open | Health::Refused(_)))
            .await
            .as_deref()
        {
            Ok(Health::Refused(reason)) => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    pub fn leads(&self) -> bool {
        self.node.state.lock().leads_until.is_some_and(|until| Instant::now() < until)
    }

    /// Tells the other nodes of a deploy or a replay.
    pub fn announce_change(&self) {
        self.node.state.lock().to_ring.insert(CHANGED.into());
        self.node.bell.notify_one();
    }

    /// It goes out with the next heartbeat.
    pub fn publish(&self, report: Vec<u8>) {
        self.node.state.lock().report = report;
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        let sql = "
            SELECT (extract(epoch FROM started_at) * 1000)::int8, (extract(epoch FROM seen_at) * 1000)::int8, nodes.id = $1,
                   seen_at > now() - make_interval(secs => $2), leader IS NOT DISTINCT FROM nodes.id AND leader_until > now(), address, report
            FROM nodes, head ORDER BY started_at";
        let query = sqlx::query(sql).bind(self.node.id).bind(LEASE.as_secs_f64());
        let rows = self.node.session().await?.fetch(query).await?;
        let member = |row| {
            Ok(Member {
                started_at: Moment::from_millis(number(row, 0)?),
                seen_at: Moment::from_millis(number(row, 1)?),
                is_this: row.try_get(2)?,
                alive: row.try_get(3)?,
                leads: row.try_get(4)?,
                address: row.try_get(5)?,
                report: row.try_get(6)?,
            })
        };
        rows.iter().map(member).collect()
    }

    /// Hands its leases and the lead on at once. If it cannot, they lapse.
    pub async fn close(&self) -> Result<()> {
        let (node, began) = (&self.node, Instant::now());
        // Outcomes that are on their way would otherwise be lost, and their deliveries run again.
        while node.is_open()
            && !node.state.lock().held.is_empty()
            && began.elapsed() < LAST_OUTCOMES
        {
            tokio::time::sleep(BETWEEN_RINGS).await;
        }
        if !matches!(node.health.send_replace(Health::Closed), Health::Open) {
            return Ok(());
        }
        let mut tokens = node.state.lock().held.iter().copied().collect::<Vec<_>>();
        tokens.extend(node.state.lock().dropped.iter().map(|dropped| dropped.0));
        let sql = "
            WITH freed AS (DELETE FROM leases WHERE token = ANY ($2)), gone AS (DELETE FROM nodes WHERE id = $1)
            UPDATE head SET leader_until = '-infinity' WHERE leader = $1";
        if let Ok(mut session) = node.own.take().await {
            let _ = session.fetch(sqlx::query(sql).bind(node.id).bind(tokens)).await;
        }
        Ok(())
    }
}
