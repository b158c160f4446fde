//! Connections to the inbox's database, on which no call waits for ever.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::ArbiterHandle;
use parking_lot::Mutex;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Postgres, SqlSafeStr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::inbox::{InboxError, Result};
use crate::runner::{Database, Fault};

const PATIENCE: Duration = Duration::from_secs(8);
/// The slowest link on which a large write is not taken for an outage.
const BYTES_A_SECOND: u64 = 2 << 20;
/// A connection that has been idle for longer is tried first. A firewall or a restart may have ended
/// it, and the sender whose commit found that out would get a 503.
const TRUSTED_FOR: Duration = Duration::from_millis(50);
const PING_WITHIN: Duration = Duration::from_secs(1);

/// A node that freezes in a transaction loses it well before its leases lapse. sqlx sends no cancel
/// for a statement that we give up on, so Postgres must look for the closed socket, or keep its locks.
///
/// A table can be empty when its statements are planned, and hold millions a minute later, so plans
/// must use the indexes whatever the statistics say. No statement joins a large table, since even so
/// a join would be planned as a pass over all of it. Each looks its rows up in a subquery instead.
const SETTINGS: &str = "
    SET search_path = hookmoor_inbox; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5s'; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 60; SET statement_timeout = 0; SET lock_timeout = '7s';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    DO $$ BEGIN SET client_connection_check_interval = '1s'; EXCEPTION WHEN invalid_parameter_value THEN /* Windows */ END $$;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Connections, each with when it was last used.
type Idle = Arc<Mutex<Vec<(PgConnection, Instant)>>>;

pub type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

/// Whether a commit waits for the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Sync {
    Wait,
    /// For claims and outcomes, whose loss is harmless since the ledger decides.
    Skip,
}

pub struct Pool {
    pub database: Arc<Database>,
    /// Its runtime outlives every caller's, and so it watches the sockets.
    home: ArbiterHandle,
    idle: Idle,
    permits: Arc<Semaphore>,
}

impl Pool {
    pub fn new(database: Arc<Database>, home: ArbiterHandle, size: usize) -> Self {
        Self { database, home, idle: Arc::default(), permits: Arc::new(Semaphore::new(size)) }
    }

    pub async fn take(&self) -> Result<Session> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| InboxError::Closed)?;
        let idle = self.reuse().await;
        let fresh = idle.is_none();
        let raw = match idle {
            Some(raw) => raw,
            None => self.connect().await?,
        };
        let mut session = Session {
            raw: Some(raw),
            reusable: true,
            in_transaction: false,
            patience: PATIENCE,
            idle: self.idle.clone(),
            _permit: permit,
        };
        if fresh {
            session.script(SETTINGS).await?;
        }
        Ok(session)
    }

    /// After an outage, any of them may lead to the old primary.
    pub fn forget_idle(&self) {
        self.idle.lock().clear();
    }

    async fn reuse(&self) -> Option<PgConnection> {
        let (mut raw, used_at) = self.idle.lock().pop()?;
        if used_at.elapsed() > TRUSTED_FOR && within(PING_WITHIN, raw.ping()).await.is_err() {
            self.forget_idle();
            return None;
        }
        Some(raw)
    }

    async fn connect(&self) -> Result<PgConnection> {
        let ((reply, answer), database) = (oneshot::channel(), self.database.clone());
        self.home.spawn(async move { drop(reply.send(database.connect_raw("inbox").await)) });
        match answer.await.map_err(|_| InboxError::Closed)? {
            Ok((raw, false)) => Ok(raw),
            Ok((_, true)) => Err(InboxError::Pooled),
            Err(fault) => Err(InboxError::Away(fault.to_string())),
        }
    }
}

/// Dropped in a call or a transaction, it closes, and Postgres rolls back.
pub struct Session {
    raw: Option<PgConnection>,
    reusable: bool,
    in_transaction: bool,
    pub patience: Duration,
    idle: Idle,
    _permit: OwnedSemaphorePermit,
}

impl Session {
    pub async fn begin(&mut self, sync: Sync) -> Result<()> {
        self.in_transaction = true;
        let sql =
            if sync == Sync::Skip { "BEGIN; SET LOCAL synchronous_commit = off" } else { "BEGIN" };
        self.script(sql).await.map(drop)
    }

    pub async fn begin_snapshot(&mut self) -> Result<()> {
        self.in_transaction = true;
        self.script("BEGIN ISOLATION LEVEL REPEATABLE READ").await.map(drop)
    }

    /// For the rest of the transaction. Postgres counts it as idle until all of a write has arrived.
    pub async fn allow_time_for(&mut self, bytes: usize) -> Result<()> {
        let more = Duration::from_secs(bytes as u64 / BYTES_A_SECOND);
        if !more.is_zero() {
            self.patience += more;
            let millis = (PATIENCE + more).as_millis();
            let sql = format!("SET LOCAL idle_in_transaction_session_timeout = {millis}");
            self.script(AssertSqlSafe(sql)).await?;
        }
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.script("COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    pub async fn script(&mut self, sql: impl SqlSafeStr) -> Result<Vec<PgRow>> {
        let (raw, patience) = self.lend()?;
        let rows = within(patience, sqlx::raw_sql(sql).fetch_all(raw)).await?;
        self.reusable = true;
        Ok(rows)
    }

    pub async fn fetch(&mut self, query: Query<'_>) -> Result<Vec<PgRow>> {
        let (raw, patience) = self.lend()?;
        let rows = within(patience, query.fetch_all(raw)).await?;
        self.reusable = true;
        Ok(rows)
    }

    /// After a call has failed there is no other, since a COMMIT would then pass for a success.
    fn lend(&mut self) -> Result<(&mut PgConnection, Duration)> {
        let sound = std::mem::take(&mut self.reusable);
        Ok((self.raw.as_mut().filter(|_| sound).ok_or(InboxError::NotWritten)?, self.patience))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(mut raw) = self.raw.take().filter(|_| self.reusable && !self.in_transaction) {
            // They would stay as large as the largest value ever sent.
            raw.shrink_buffers();
            self.idle.lock().push((raw, Instant::now()));
        }
    }
}

async fn within<T>(patience: Duration, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let silence = |_| InboxError::Away(format!("no answer within {patience:?}"));
    Ok(tokio::time::timeout(patience, call).await.map_err(silence)??)
}

impl From<sqlx::Error> for InboxError {
    fn from(error: sqlx::Error) -> Self {
        let fault = Fault::from(error);
        match &*fault.code {
            "23505" | "40P01" => Self::Raced,
            _ => Self::Away(fault.to_string()),
        }
    }
}
