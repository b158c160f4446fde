//! A configured database, and how to reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, Row};

use super::{Connection, Fault, url};
use crate::event::Name;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

pub struct Database {
    pub name: Name,
    url: String,
    route: url::Route,
    /// Whether a pooler has been seen in front of it.
    pooled: AtomicBool,
}

impl PartialEq for Database {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.url == other.url
    }
}

impl Database {
    pub fn new(name: Name, url: &str) -> Result<Self, String> {
        Ok(Self {
            name,
            url: url.to_owned(),
            route: url::parse(url)?,
            pooled: AtomicBool::new(false),
        })
    }

    /// `purpose` is for `pg_stat_activity`. Any failure to connect is an outage.
    pub async fn connect(self: &Arc<Self>, purpose: &str) -> Result<Connection, Fault> {
        let (raw, pooled) = self.connect_raw(purpose).await?;
        Ok(Connection::new(raw, self.clone(), pooled))
    }

    /// The connection, and whether it goes through a pooler.
    pub async fn connect_raw(&self, purpose: &str) -> Result<(PgConnection, bool), Fault> {
        match tokio::time::timeout(CONNECT_WITHIN, self.connect_and_inspect(purpose)).await {
            Ok(connected) => connected.map_err(|error| Fault::from(error).into_outage()),
            Err(_) => Err(Fault::outage(format!("no connection within {CONNECT_WITHIN:?}"))),
        }
    }

    /// Behind a pooler, named statements would run on other clients' backends, or worse, theirs
    /// would run for us. Only a backend that was started for us has our start-up name as its default.
    async fn connect_and_inspect(&self, purpose: &str) -> sqlx::Result<(PgConnection, bool)> {
        let name = format!("hookmoor {:08x} {purpose:.40}", fastrand::u32(..));
        if !self.pooled.load(Ordering::Relaxed) {
            let mut raw = self.open(|options| connect(options.application_name(&name))).await?;
            let sql =
                "SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'application_name'";
            if sqlx::raw_sql(sql).fetch_one(&mut raw).await?.try_get::<&str, _>(0)? == name {
                return Ok((raw, false));
            }
            if !self.pooled.swap(true, Ordering::Relaxed) {
                tracing::info!(
                    database = &*self.name,
                    "found a pooler, so statements will not be named"
                );
            }
            raw.close().await?;
        }
        let raw = self
            .open(|options| connect(options.application_name(&name).statement_cache_capacity(0)))
            .await?;
        Ok((raw, true))
    }

    /// A connection for notifications. Once it is lost, it makes no other.
    pub async fn listener(&self, purpose: &str) -> sqlx::Result<PgListener> {
        let name = format!("hookmoor {purpose}");
        let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_WITHIN);
        let pool = pool.idle_timeout(None).max_lifetime(None);
        let pool =
            self.open(|options| pool.clone().connect_with(options.application_name(&name))).await?;
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        Ok(listener)
    }

    async fn open<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        connect: impl Fn(PgConnectOptions) -> F,
    ) -> sqlx::Result<T> {
        let mut first_error = None;
        for &mode in &self.route.modes {
            let options = self.route.options.clone().ssl_mode(mode);
            let connected = match &self.route.tunnel {
                Some(tunnel) => tunnel.connect(options, &connect).await,
                None => connect(options).await,
            };
            match connected {
                Ok(raw) => return Ok(raw),
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        Err(first_error.expect("a URL gives at least one mode"))
    }

    /// Ends a transaction that has stopped answering, so that it frees its locks. True if it was busy
    /// with its own statement, rather than cut off from us or held up by the server.
    pub(super) async fn terminate(&self, pid: i32, xid: i64) -> bool {
        let sql = format!(
            "SELECT state = 'active' AND coalesce(wait_event_type, 'Timeout') IN ('Timeout', 'Extension'),
                    pg_catalog.pg_terminate_backend(pid)
             FROM pg_catalog.pg_stat_activity WHERE pid = {pid} AND backend_xid::text = '{}'",
            xid % (1 << 32)
        );
        let ask = async {
            let (mut raw, _) = self.connect_and_inspect("watchdog").await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut raw).await?;
            raw.close().await?;
            rows.first().map_or(Ok(false), |row: &PgRow| row.try_get(0))
        };
        matches!(tokio::time::timeout(CONNECT_WITHIN, ask).await, Ok(Ok(true)))
    }
}

async fn connect(options: PgConnectOptions) -> sqlx::Result<PgConnection> {
    options.connect().await
}
