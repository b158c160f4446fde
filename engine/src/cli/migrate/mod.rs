//! `migrate`: applies each file in `migrations/` once, in the order of its leading number.
//!
//! Its record is `hookmoor.migrations`, apart from whatever tool the application uses. Each file runs
//! in a transaction with its record, so a failed one leaves nothing behind.

mod files;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};
use sqlx::postgres::{PgDatabaseError, PgErrorPosition};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgTransaction, Row};

pub use files::Migration;
use files::read;

use super::output::Output;
use crate::config::ConfigFile;
use crate::runner::{CREATE_SCHEMA, Database, Fault};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS hookmoor.migrations (
    name       text PRIMARY KEY,
    checksum   text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
)";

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
            Ok(rows) => rows.iter().map(|row| row.get(0)).collect(),
            Err(error) => match Fault::from(error) {
                fault if fault.code == "42P01" => Vec::new(),
                fault => bail!(fault),
            },
        };
    Ok(read(folder)?.into_iter().filter(|migration| !applied.contains(&migration.name)).collect())
}

/// False if it had been applied.
pub async fn apply(connection: &mut PgConnection, migration: &Migration) -> anyhow::Result<bool> {
    let (name, sql) = (&migration.name, migration.up());
    let checksum = hex::encode(Sha256::digest(migration.text.trim()));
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
    let id: i64 = sqlx::raw_sql("SELECT txid_current()").fetch_one(&mut *transaction).await?.get(0);
    if let Err(error) = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await {
        let place = line_of(&error, sql).map(|line| format!(" at line {line}")).unwrap_or_default();
        let left = if has_committed(transaction, id).await {
            "after its own COMMIT, so undo what came before that, and take BEGIN and COMMIT out"
        } else {
            "and was rolled back"
        };
        return Err(Fault::from(error)).context(format!("{name} failed{place}, {left}"));
    }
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

fn line_of(error: &sqlx::Error, sql: &str) -> Option<usize> {
    match error.as_database_error()?.try_downcast_ref::<PgDatabaseError>()?.position()? {
        PgErrorPosition::Original(at) => {
            Some(1 + sql.chars().take(at).filter(|&c| c == '\n').count())
        }
        PgErrorPosition::Internal { .. } => None,
    }
}

/// Whether a file that has failed had ended its transaction itself.
async fn has_committed(mut transaction: PgTransaction<'_>, id: i64) -> bool {
    let sql = AssertSqlSafe(format!("ROLLBACK; SELECT WHERE txid_status({id}) = 'committed'"));
    sqlx::raw_sql(sql).fetch_all(&mut *transaction).await.is_ok_and(|rows| !rows.is_empty())
}
