//! A Postgres for one test.

use std::net::SocketAddr;
use std::process::Command;

use hookmoor::PrivatePostgres;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::runtime::Runtime;

use super::{repository, until};

/// `effects` has no key, so an event that is applied twice shows.
const TABLES: &str =
    "CREATE TABLE effects (id text NOT NULL, note text); CREATE TABLE seen (id text, value text)";

pub struct Postgres {
    runtime: Runtime,
    connection: Mutex<Option<PgConnection>>,
    pub server: PrivatePostgres,
}

impl Postgres {
    /// With the tests' tables and the built-in handlers'.
    pub fn start() -> Self {
        let postgres = Self::empty();
        postgres.run(TABLES);
        for handler in ["stripe", "github"] {
            postgres.run(
                &std::fs::read_to_string(
                    repository().join(format!("handlers/{handler}/schema.sql")),
                )
                .unwrap(),
            );
        }
        postgres
    }

    pub fn empty() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self {
            runtime,
            connection: Mutex::default(),
            server: PrivatePostgres::temporary().unwrap(),
        }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn address(&self) -> SocketAddr {
        url::Url::parse(&self.url()).unwrap().socket_addrs(|| None).unwrap()[0]
    }

    /// The URL for going through a proxy or a pooler.
    pub fn url_via(&self, port: u16) -> String {
        self.url().replace(&format!(":{}/", self.address().port()), &format!(":{port}/"))
    }

    pub fn stop(&mut self) {
        *self.connection.get_mut() = None;
        self.server.stop();
    }

    pub fn restart(&mut self) {
        self.stop();
        self.server.start().unwrap();
    }

    /// Each row as psql prints it, with `|` between columns. All calls share one session.
    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<String> {
        let mut connection = self.connection.lock();
        let connection = connection.get_or_insert_with(|| {
            self.runtime.block_on(PgConnection::connect(&self.url())).unwrap()
        });
        let rows = self
            .runtime
            .block_on(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection))
            .expect(sql);
        let line = |row: &sqlx::postgres::PgRow| {
            let cells = (0..row.len())
                .map(|index| row.get_unchecked::<Option<&str>, _>(index).unwrap_or("NULL"));
            cells.collect::<Vec<_>>().join("|")
        };
        rows.iter().map(line).collect()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> u64 {
        self.run(sql)[0].parse().unwrap()
    }

    /// The ids in `effects`, sorted, repeats and all.
    pub fn effects(&self) -> Vec<String> {
        self.run("SELECT id FROM effects ORDER BY id")
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        until(condition, || self.run(&format!("SELECT coalesce(({condition}), false)")) == ["t"]);
    }
}

/// The URL of a new database on the same server.
pub(super) fn new_database_beside(url: &str) -> String {
    let name = format!("inbox_{}", fastrand::u32(..));
    let create = format!("CREATE DATABASE {name}");
    assert!(Command::new("psql").args(["-qX", url, "-c", &create]).status().unwrap().success());
    format!("{}/{name}", url.rsplit_once('/').unwrap().0)
}
