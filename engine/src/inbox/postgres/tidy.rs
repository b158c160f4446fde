//! Keeping the tables small and quick. Any node may do any of this at any time.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::node::Node;
use super::rows::number;
use super::save::EVENTS;
use super::{LONG, Shared};
use crate::inbox::Result;

const EVERY: Duration = Duration::from_secs(2);
/// Each claim steps over the dead rows at the front of its queue, and autovacuum comes only once a
/// minute. A vacuum reads whole indexes, so behind a long backlog it waits for a tenth of that.
const MOST_CHURN: usize = 30_000;
/// What one write leaves dead besides its deliveries, counted in rows of the queues.
const CHURN_OF_A_WRITE: usize = 20;

/// The first statement ends transactions that the idle timeout misses, since a frozen node has
/// stopped reading in the middle of an answer.
const TIDY: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND datname = current_database() AND application_name LIKE 'hookmoor % inbox'
      AND state = 'active' AND wait_event_type = 'Client' AND backend_xid IS NOT NULL AND state_change < now() - interval '8s';
    SET LOCAL synchronous_commit = off;
    UPDATE nodes SET report = '' WHERE id IN (
        SELECT id FROM nodes WHERE seen_at < now() - interval '1h' AND report <> '' FOR UPDATE SKIP LOCKED);
    DELETE FROM nodes WHERE id IN (
        SELECT id FROM nodes WHERE id IN (SELECT id FROM nodes WHERE report = '' ORDER BY seen_at DESC OFFSET 200) FOR UPDATE SKIP LOCKED);
    WITH old AS (
        DELETE FROM tallies
        WHERE (SELECT count(*) > 2 * count(DISTINCT (owner, queue)) AND pg_try_advisory_xact_lock(hashtext('hookmoor'), 6) FROM tallies)
        RETURNING owner, change, queue
    ) INSERT INTO tallies SELECT owner, sum(change), queue FROM old GROUP BY owner, queue HAVING sum(change) <> 0";

impl Node {
    pub fn note_churn(&self, deliveries: usize) {
        self.churn.fetch_add(deliveries + CHURN_OF_A_WRITE, Ordering::Relaxed);
    }

    pub(super) async fn keep_tidy(&self) {
        loop {
            tokio::time::sleep(EVERY).await;
            if let Err(error) = self.tidy().await {
                tracing::debug!(%error, "cannot tidy the inbox's tables");
            }
        }
    }

    async fn tidy(&self) -> Result<()> {
        let mut session = self.session().await?;
        session.script(TIDY).await?;
        let churn = self.churn.load(Ordering::Relaxed);
        if churn < MOST_CHURN {
            return Ok(());
        }
        let query =
            sqlx::query("SELECT coalesce(sum(change), 0)::int8 FROM tallies WHERE queue <> $1")
                .bind(EVENTS);
        if churn as u64 > number(&session.fetch(query).await?[0], 0)? / 10 {
            self.churn.store(0, Ordering::Relaxed);
            session.patience = LONG;
            session.script("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) queues, tallies, leases, replays, handlers").await?;
        }
        Ok(())
    }
}

impl Shared {
    /// Frees the room of removed rows for reuse. Postgres does not overwrite their bytes.
    pub async fn vacuum(&self) -> Result<()> {
        let mut session = self.node.session().await?;
        session.patience = 6 * LONG;
        session
            .script("VACUUM (TRUNCATE false) events, requests, keys, queues, modules, notes")
            .await
            .map(drop)
    }
}
