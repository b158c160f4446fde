//! One connection, on which no call waits for ever.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection, Postgres, Row, SqlSafeStr};

use super::{Class, Database, Fault};

/// How long the engine's own statements may go unanswered.
pub(super) const SILENCE: Duration = Duration::from_secs(5);
/// About twice what a simple statement takes on the same machine.
const STAY_AWAKE: Duration = Duration::from_micros(80);
/// Postgres's own types have lower ids, and keep their names.
const FIRST_USER_OID: u32 = 16_384;

pub struct Connection {
    pub(super) raw: PgConnection,
    pub(super) watch: Watch,
    pooled: bool,
    builtin_types: HashMap<u32, String>,
}

/// Apart from the connection, so that it can watch a future that borrows it.
pub(super) struct Watch {
    pub database: Arc<Database>,
    pub patience: Duration,
    /// The process and transaction that we are talking to.
    pub backend: Option<(i32, i64)>,
    /// The connection is in an unknown state, and must not be used again.
    pub broken: bool,
    /// Other batches are queueing behind this one, so an answer should not have to wake the thread.
    pub urgent: bool,
}

impl Watch {
    pub async fn over<T>(
        &mut self,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, Fault> {
        let call = async {
            tokio::select! {
                biased;
                result = call => result,
                never = stay_awake(), if self.urgent => never,
            }
        };
        let fault = match tokio::time::timeout(self.patience, call).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => Fault::from(error),
            Err(_) if self.abandon().await => {
                Fault::new(Class::Slow, "57014", "the statement ran past the time limit")
            }
            Err(_) => Fault::outage(format!("no answer within {:?}", self.patience)),
        };
        self.broken |= fault.class == Class::Outage;
        Err(fault)
    }

    /// Gives the connection up in mid-statement. sqlx sends no cancel, so the server would run on.
    pub async fn abandon(&mut self) -> bool {
        self.broken = true;
        match self.backend {
            Some((pid, xid)) => self.database.terminate(pid, xid).await,
            None => false,
        }
    }
}

/// Each yield has the runtime poll its sockets without sleeping.
async fn stay_awake<T>() -> T {
    let started = Instant::now();
    while started.elapsed() < STAY_AWAKE {
        tokio::task::yield_now().await;
    }
    std::future::pending().await
}

impl Connection {
    pub(super) fn new(raw: PgConnection, database: Arc<Database>, pooled: bool) -> Self {
        let watch =
            Watch { database, patience: SILENCE, backend: None, broken: false, urgent: false };
        Self { raw, watch, pooled, builtin_types: HashMap::new() }
    }

    pub fn serves(&self, database: &Database) -> bool {
        !self.watch.broken && *self.watch.database == *database
    }

    /// Says goodbye, which keeps the server's log free of complaints.
    pub async fn close(mut self) {
        if !self.watch.broken {
            let _ = self.watch.over(self.raw.close()).await;
        }
    }

    /// Runs the engine's own statements, several at once and without parameters.
    pub(super) async fn script(&mut self, sql: impl SqlSafeStr) -> Result<Vec<PgRow>, Fault> {
        self.watch.over(sqlx::raw_sql(sql).fetch_all(&mut self.raw)).await
    }

    /// Only for use inside a transaction: outside one, a pooler may run it as another client's.
    pub(super) fn query(&self, sql: impl SqlSafeStr) -> Query<'static, Postgres, PgArguments> {
        sqlx::query(sql).persistent(!self.pooled)
    }

    pub(super) async fn fetch(
        &mut self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, Fault> {
        self.watch.over(query.fetch_all(&mut self.raw)).await
    }

    /// What to cast text to for a value of this type. It has no domain and no length, since a cast
    /// to `varchar(3)` would cut silently where an assignment fails.
    pub(super) async fn cast_name(&mut self, Oid(oid): Oid) -> Result<String, Fault> {
        if let Some(name) = self.builtin_types.get(&oid) {
            return Ok(name.clone());
        }
        let sql = format!(
            "WITH RECURSIVE chain AS (
                 SELECT oid, typbasetype FROM pg_catalog.pg_type WHERE oid = {oid}
                 UNION ALL
                 SELECT t.oid, t.typbasetype FROM chain JOIN pg_catalog.pg_type t ON t.oid = chain.typbasetype)
             SELECT (SELECT pg_catalog.format_type(oid, -1) FROM chain WHERE typbasetype = 0)"
        );
        let name: String = self.script(AssertSqlSafe(sql)).await?[0].try_get(0)?;
        if oid < FIRST_USER_OID {
            self.builtin_types.insert(oid, name.clone());
        }
        Ok(name)
    }
}
