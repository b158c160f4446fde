//! `migrate`: applies each file in `migrations/` once, in the order of its leading number.
//!
//! Its record is `hookmoor.migrations`, apart from whatever tool the application uses. Each file runs
//! in a transaction with its record, so a failed one leaves nothing behind.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::output::Output;
use crate::config::ConfigFile;
use crate::runner::{CREATE_SCHEMA, Database, Fault};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS hookmoor.migrations (
    name       text PRIMARY KEY,
    checksum   text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
)";

pub struct Migration {
    pub name: String,
    sql: String,
}

pub async fn run(
    file: &ConfigFile,
    database: Option<String>,
    output: Output,
) -> anyhow::Result<()> {
    let database = file.database(&database.unwrap_or_else(|| main_database(file)))?;
    let folder = file.migrations();
    ensure!(folder.is_dir(), "there is no folder {}; put your .sql files there", folder.display());
    let mut connection = connect(&database).await?;
    let mut applied = 0;
    for migration in read(&folder)? {
        if apply(&mut connection, &migration).await? {
            applied += 1;
            output.say(
                &json!({ "applied": migration.name }),
                format!("applied {}", migration.name),
            )?;
        }
    }
    connection.close().await?;
    if applied == 0 { output.note("every migration has been applied") } else { Ok(()) }
}

/// The only one, or else `default`.
pub fn main_database(file: &ConfigFile) -> String {
    match &file.database_names()[..] {
        [only] => only.to_string(),
        _ => "default".to_owned(),
    }
}

pub async fn connect(database: &Database) -> anyhow::Result<PgConnection> {
    let connected = database.connect_raw("command").await.map(|(connection, _)| connection);
    connected.with_context(|| {
        format!("cannot connect to database `{}`; start it, or correct its `url`", database.name)
    })
}

/// The migrations that have not been applied.
pub async fn pending(
    connection: &mut PgConnection,
    folder: &Path,
) -> anyhow::Result<Vec<Migration>> {
    let applied: Vec<String> =
        match sqlx::raw_sql("SELECT name FROM hookmoor.migrations").fetch_all(connection).await {
            Ok(rows) => rows.iter().map(|row| sqlx::Row::get(row, 0)).collect(),
            Err(error) => match Fault::from(error) {
                fault if fault.code == "42P01" => Vec::new(),
                fault => bail!(fault),
            },
        };
    Ok(read(folder)?.into_iter().filter(|migration| !applied.contains(&migration.name)).collect())
}

fn read(folder: &Path) -> anyhow::Result<Vec<Migration>> {
    let paths: Vec<PathBuf> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    let mut migrations = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let parts: Vec<String> = name.rsplit('.').map(str::to_lowercase).collect();
        if name.starts_with('.') || parts.len() < 2 || parts[0] != "sql" || parts[1] == "down" {
            continue;
        }
        let text = fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}; save it as UTF-8", path.display()))?;
        // So that a checkout on Windows is the same migration.
        migrations.push(Migration {
            name,
            sql: text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"),
        });
    }
    let number =
        |name: &str| name.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u128>().ok();
    migrations.sort_by_key(|migration| {
        (number(&migration.name).unwrap_or(u128::MAX), migration.name.clone())
    });
    Ok(migrations)
}

/// False if it had been applied.
pub async fn apply(
    connection: &mut PgConnection,
    Migration { name, sql }: &Migration,
) -> anyhow::Result<bool> {
    let checksum = hex::encode(Sha256::digest(sql.trim()));
    let mut transaction = connection.begin().await?;
    for setup in [CREATE_SCHEMA, CREATE_TABLE] {
        sqlx::raw_sql(setup).execute(&mut *transaction).await.map_err(Fault::from)?;
    }
    let recorded =
        sqlx::query_scalar("SELECT checksum FROM hookmoor.migrations WHERE name = $1").bind(name);
    let recorded: Option<String> =
        recorded.persistent(false).fetch_optional(&mut *transaction).await?;
    if let Some(recorded) = recorded {
        ensure!(
            recorded == checksum,
            "{name} has changed since it was applied; restore it, and put the change in a new file"
        );
        transaction.rollback().await?;
        return Ok(false);
    }
    let ran = sqlx::raw_sql(AssertSqlSafe(sql.as_str())).execute(&mut *transaction).await;
    ran.map_err(Fault::from).with_context(|| format!("{name} failed, and was rolled back"))?;
    let record = sqlx::query("INSERT INTO hookmoor.migrations (name, checksum) VALUES ($1, $2)")
        .bind(name)
        .bind(checksum);
    record.persistent(false).execute(&mut *transaction).await?;
    // A file's SET must not reach the next file, or a pooler's next client.
    sqlx::raw_sql("RESET ALL").execute(&mut *transaction).await?;
    transaction
        .commit()
        .await
        .map_err(Fault::from)
        .with_context(|| format!("{name} failed, and was rolled back"))?;
    Ok(true)
}
