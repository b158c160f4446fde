//! A throwaway project for `demo` and `bench`: a folder, a database, and the real engine as a child.
//!
//! Under `DATABASE_URL` it makes a database of its own on that server, so the user's is not touched.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use sqlx::{AssertSqlSafe, Connection, Row};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::migrate::connect;
use crate::admin::{Client, api};
use crate::builtin;
use crate::config::{ConfigFile, Source};
use crate::data_dir::{DataDir, random_token};
use crate::private_postgres::PrivatePostgres;
use crate::runner::Database;

const PATIENCE: Duration = Duration::from_mins(1);

const PAYMENTS_AS_A_TABLE: &str = include_str!("bench/table.toml");

pub struct Scratch {
    /// Whether the inbox goes in its database too.
    pub shared_inbox: bool,
    engine: Option<Child>,
    server: Server,
    url: String,
    folder: TempDir,
}

enum Server {
    Private(PrivatePostgres),
    /// The user's, and the name of our database on it.
    Given(Box<Database>, String),
}

/// Runs `work` in a new project, and cleans up however that ends.
pub async fn within<T>(
    work: impl AsyncFnOnce(&mut Scratch) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let interrupted = interrupted()?;
    let mut scratch = Scratch::new().await?;
    let result = tokio::select! {
        result = work(&mut scratch) => result,
        () = interrupted => Err(anyhow::anyhow!("interrupted")),
    };
    let cleaned = scratch.clean_up().await;
    result.and_then(|value| cleaned.map(|()| value))
}

/// Takes over SIGINT and SIGTERM at once, and resolves when one comes.
pub fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

/// Asks until `probe` has an answer.
pub async fn until<T>(
    what: &str,
    mut probe: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(found) = probe().await? {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    bail!("waited {PATIENCE:?} for {what}")
}

pub fn given_url() -> Option<String> {
    std::env::var("DATABASE_URL").ok().filter(|url| !url.is_empty())
}

pub fn database_at(url: &str) -> anyhow::Result<Database> {
    Database::new("DATABASE_URL".into(), url)
        .map_err(|advice| anyhow::anyhow!("DATABASE_URL: {advice}"))
}

/// Runs statements on a connection of their own, and returns the first column as text.
async fn run_sql(database: &Database, sql: String) -> anyhow::Result<Vec<String>> {
    let mut connection = connect(database).await?;
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await?;
    connection.close().await?;
    Ok(rows.iter().map(|row| row.try_get_unchecked(0)).collect::<Result<_, _>>()?)
}

impl Scratch {
    async fn new() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("hookmoor-").tempdir()?;
        let Some(given) = given_url() else {
            let postgres = PrivatePostgres::temporary()?;
            return Ok(Self {
                shared_inbox: false,
                engine: None,
                url: postgres.url(),
                server: Server::Private(postgres),
                folder,
            });
        };
        let (server, name) =
            (database_at(&given)?, format!("hookmoor_scratch_{}", &random_token()[..8]));
        let created = run_sql(&server, format!("CREATE DATABASE {name}")).await;
        created.context("cannot make a scratch database; use a login with CREATEDB, or unset DATABASE_URL for a private Postgres")?;
        let mut url = url::Url::parse(&given)?;
        url.query_pairs_mut().append_pair("dbname", &name);
        Ok(Self {
            shared_inbox: false,
            engine: None,
            url: url.into(),
            server: Server::Given(Box::new(server), name),
            folder,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn database(&self) -> anyhow::Result<Database> {
        database_at(&self.url)
    }

    pub async fn sql(&self, sql: impl Into<String>) -> anyhow::Result<Vec<String>> {
        run_sql(&self.database()?, sql.into()).await
    }

    /// Starts an engine with a Stripe source and the handler `payments`, all else at its default.
    pub async fn start(&mut self, module: &str) -> anyhow::Result<(Client, Source)> {
        self.sql(builtin::STRIPE_SCHEMA).await?;
        let config = format!(
            r#"listen = "127.0.0.1:0"
               {}
               admin.listen = "127.0.0.1:0"
               databases.default.url = {{ env = "DATABASE_URL" }}
               sources.stripe = {{ provider = "stripe", secrets = ["whsec_{}"] }}
               [handlers.payments]
               source = "stripe"
               events = ["payment_intent.*"]
               module = {}
               {}"#,
            if self.shared_inbox { r#"inbox.url = { env = "DATABASE_URL" }"# } else { "" },
            random_token(),
            toml::Value::from(module),
            if module == "builtin:table" { PAYMENTS_AS_A_TABLE } else { "" }
        );
        let (path, log, data_dir) =
            (self.path("hookmoor.toml"), self.path("log"), DataDir(self.path("data")));
        fs::write(&path, config)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("serve").arg("--config").arg(&path).env("DATABASE_URL", &self.url);
        let engine =
            command.stdin(Stdio::null()).stderr(File::create(&log)?).kill_on_drop(true).spawn()?;
        let engine = self.engine.insert(engine);

        let client = until("the engine to start", async || {
            ensure!(
                engine.try_wait()?.is_none(),
                "the engine did not start: {}",
                fs::read_to_string(&log)?
            );
            let Ok(client) = Client::new(&data_dir) else {
                return Ok(None);
            };
            let status: api::Status = client.get("status", &()).await?;
            Ok((status.databases[0].up && status.handlers[0].version.is_some()).then_some(client))
        });
        Ok((client.await?, ConfigFile::read(&path)?.source("stripe")?))
    }

    /// The most memory that the engine has held, where the system tells.
    pub fn peak_memory(&self) -> Option<u64> {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.engine.as_ref()?.id()?)).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    }

    pub async fn set_database_up(&mut self, up: bool) -> anyhow::Result<()> {
        match &mut self.server {
            Server::Private(postgres) if up => postgres.start()?,
            Server::Private(postgres) => postgres.stop(),
            // The server is not ours to stop.
            Server::Given(server, name) => {
                run_sql(server, format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {up}")).await?;
                if !up {
                    run_sql(server, format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")).await?;
                }
            }
        }
        Ok(())
    }

    async fn clean_up(mut self) -> anyhow::Result<()> {
        if let Some(mut engine) = self.engine.take() {
            engine.kill().await?;
        }
        if let Server::Given(server, name) = &self.server {
            run_sql(server, format!("DROP DATABASE {name} WITH (FORCE)")).await?;
        }
        Ok(())
    }
}
