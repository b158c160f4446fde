//! Once a second, a node renews its leases, says that it is there, and learns what no ring has told it.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::Row;
use tokio::sync::Notify;

use super::Shared;
use super::node::{Health, Node};
use super::rows::{bound, number, owner};
use super::schema::require_known;
use super::turn::{TURN, digest};
use crate::event::{Moment, Name, Seq};
use crate::inbox::encoding::decode;
use crate::inbox::lease::Leased;
use crate::inbox::queues::Queue;
use crate::inbox::{InboxError, Member, Result};

const BEAT: Duration = Duration::from_secs(1);
pub const WHILE_AWAY: Duration = Duration::from_millis(250);
/// For how long after its last beat a node keeps its batches, and the lead.
pub const LEASE: Duration = Duration::from_secs(10);
/// It stops leading well before another may start.
const LEADS_FOR: Duration = Duration::from_secs(6);
const LAST_OUTCOMES: Duration = Duration::from_secs(2);

/// The handlers that it returns have work that a lost ring, or a lost node, may have left waiting.
const HEARTBEAT: &str = "
    WITH renewed AS (
        UPDATE leases SET until = now() + make_interval(secs => $3)
        WHERE token IN (SELECT token FROM leases WHERE token = ANY ($2) FOR UPDATE SKIP LOCKED)
    ), seen AS (
        INSERT INTO nodes (id, address, processes, receives, heard, report) VALUES ($1, host(inet_client_addr()), $4, $5, $6, $7)
        ON CONFLICT (id) DO UPDATE
        SET seen_at = now(), receives = $5, heard = $6, report = CASE WHEN nodes.report = $7 THEN nodes.report ELSE $7 END
    ), led AS (
        UPDATE head SET leader = $1, leader_until = now() + make_interval(secs => $3)
        WHERE id IN (SELECT id FROM head WHERE leader = $1 OR leader_until < now() FOR UPDATE SKIP LOCKED)
          AND ($4 OR NOT EXISTS (SELECT FROM nodes WHERE processes AND NOT signed_off AND seen_at > now() - make_interval(secs => $3)))
        RETURNING 1
    )
    SELECT EXISTS (TABLE led), (SELECT format FROM head), (SELECT deliveries FROM leases WHERE owner = $8 AND until > now() LIMIT 1),
        ARRAY(SELECT name FROM handlers h
              WHERE EXISTS (SELECT FROM queues WHERE owner = h.owner AND queue = ANY ($9))
                 OR EXISTS (SELECT FROM queues WHERE owner = h.owner AND queue = $10 AND rank <= $11)
                 OR EXISTS (SELECT FROM replays WHERE owner = h.owner AND running)),
        set_config('synchronous_commit', 'off', true)";

const MEMBERS: &str = "
    SELECT (extract(epoch FROM started_at) * 1000)::int8, (extract(epoch FROM seen_at) * 1000)::int8, nodes.id = $1,
           NOT signed_off AND seen_at > now() - make_interval(secs => $2), signed_off, receives,
           leader IS NOT DISTINCT FROM nodes.id AND leader_until > now(), address, report
    FROM nodes, head ORDER BY started_at";

const SIGN_OFF: &str = "
    WITH freed AS (DELETE FROM leases WHERE token = ANY ($2)), gone AS (UPDATE nodes SET signed_off = true, report = '' WHERE id = $1)
    UPDATE head SET leader_until = '-infinity' WHERE leader = $1";

#[derive(Default)]
pub struct Heart {
    state: Mutex<State>,
    hurried: Notify,
}

#[derive(Default)]
struct State {
    receives: bool,
    report: Vec<u8>,
    leads_until: Option<Instant>,
    /// What some node is erasing, and the digest that tells it that this one knows.
    being_erased: HashSet<Seq>,
    heard: Option<i64>,
}

impl Heart {
    pub fn hurry(&self) {
        self.hurried.notify_one();
    }
}

impl Node {
    pub async fn keep_beating(&self) {
        loop {
            self.set_health(match self.beat().await {
                Ok(()) => Health::Open,
                Err(error @ (InboxError::NewerFormat { .. } | InboxError::Pooled)) => {
                    Health::Refused(error.to_string())
                }
                Err(InboxError::Away(reason)) => Health::Away(reason),
                Err(error) => Health::Away(error.to_string()),
            });
            let pause = if self.is_open() { BEAT } else { WHILE_AWAY };
            let _ = tokio::time::timeout(pause, self.heart.hurried.notified()).await;
        }
    }

    async fn beat(&self) -> Result<()> {
        let (mut session, began) = (self.own.take().await?, Instant::now());
        if *self.health.borrow() == Health::Closed {
            return Err(InboxError::Closed);
        }
        if !self.is_open() {
            self.inbox_id.store(session.migrate().await?, Ordering::Relaxed);
        }
        let query = {
            let (held, state) = (Vec::from_iter(self.held.lock().clone()), self.heart.state.lock());
            (sqlx::query(HEARTBEAT).bind(self.id).bind(held).bind(LEASE.as_secs_f64()))
                .bind(self.processes)
                .bind(state.receives)
                .bind(state.heard)
                .bind(state.report.clone())
                .bind(owner(TURN))
                .bind([Queue::Arrivals as i16, Queue::Behind as i16])
                .bind(Queue::Timers as i16)
                .bind(bound(Moment::now().millis()))
        };
        let row = &session.fetch(query).await?[0];
        // A newer node may have migrated the schema since this one connected.
        require_known(row.try_get(1)?)?;
        if row.try_get(0)? {
            self.heart.state.lock().leads_until = Some(began + LEADS_FOR);
        }
        self.hear_of_erasure(row.try_get(2)?)?;
        self.signals.wake(row.try_get::<Vec<String>, _>(3)?.into_iter().map(Name::from));
        self.signals.change();
        Ok(())
    }

    fn hear_of_erasure(&self, encoded: Option<&[u8]>) -> Result<()> {
        let mut state = self.heart.state.lock();
        if state.heard != encoded.map(digest) {
            let events = encoded.map(|it| decode::<Vec<Leased>>("lease", it)).transpose()?;
            state.being_erased = events.into_iter().flatten().map(|it| it.0).collect();
            state.heard = encoded.map(digest);
            self.heart.hurry();
        }
        Ok(())
    }
}

impl Shared {
    pub fn leads(&self) -> bool {
        self.node.heart.state.lock().leads_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn is_being_erased(&self, seq: Seq) -> bool {
        self.node.heart.state.lock().being_erased.contains(&seq)
    }

    /// The first goes out at once, and the others with the next heartbeat.
    pub fn publish(&self, report: Vec<u8>, receives: bool) {
        let mut state = self.node.heart.state.lock();
        if state.report.is_empty() {
            self.node.heart.hurry();
        }
        (state.report, state.receives) = (report, receives);
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        let query = sqlx::query(MEMBERS).bind(self.node.id).bind(LEASE.as_secs_f64());
        let rows = self.fetch(query).await?;
        let member = |row| {
            Ok(Member {
                started_at: Moment::from_millis(number(row, 0)?),
                seen_at: Moment::from_millis(number(row, 1)?),
                is_this: row.try_get(2)?,
                alive: row.try_get(3)?,
                signed_off: row.try_get(4)?,
                receives: row.try_get(5)?,
                leads: row.try_get(6)?,
                address: row.try_get(7)?,
                report: row.try_get(8)?,
            })
        };
        rows.iter().map(member).collect()
    }

    /// Hands its leases and the lead on at once. If it cannot, they lapse.
    pub async fn close(&self) -> Result<()> {
        let (node, began) = (&self.node, Instant::now());
        // Outcomes that are on their way would otherwise be lost, and their deliveries run again.
        while node.is_open() && !node.held.lock().is_empty() && began.elapsed() < LAST_OUTCOMES {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        if node.health.send_replace(Health::Closed) == Health::Open
            && let Ok(mut session) = node.own.take().await
        {
            let mut tokens = Vec::from_iter(node.held.lock().clone());
            tokens.extend(node.bell.take_given_back().0);
            let _ = session.fetch(sqlx::query(SIGN_OFF).bind(node.id).bind(tokens)).await;
        }
        Ok(())
    }
}
