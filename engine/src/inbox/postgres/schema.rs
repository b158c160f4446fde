//! Creating and migrating the schema. Nodes that start at once take turns.

use sqlx::{AssertSqlSafe, Row};

use super::rows::number;
use super::session::{Session, Sync};
use crate::inbox::{InboxError, Result};

/// Each takes the schema one format further. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

const PREPARE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('hookmoor'), 2);
    DO $$ BEGIN
        -- CREATE SCHEMA IF NOT EXISTS wants the right to create one even where it exists.
        IF to_regnamespace('hookmoor_inbox') IS NULL THEN CREATE SCHEMA hookmoor_inbox; END IF;
    END $$";

impl Session {
    /// Returns the inbox's id.
    pub async fn migrate(&mut self) -> Result<u64> {
        self.begin(Sync::Wait).await?;
        self.script(PREPARE).await?;
        // Asked of the catalog, since a name that is looked up may be cached as missing.
        let sql =
            "SELECT FROM pg_tables WHERE schemaname = 'hookmoor_inbox' AND tablename = 'head'";
        let found: i32 = match self.script(sql).await?.len() {
            0 => 0,
            _ => self.script("SELECT format FROM head").await?[0].try_get(0)?,
        };
        for &migration in &MIGRATIONS[require_known(found)?..] {
            self.script(migration).await?;
        }
        let sql = format!(
            "INSERT INTO head (format, id) SELECT {known}, {} WHERE NOT EXISTS (SELECT FROM head);
             UPDATE head SET format = {known} WHERE format < {known};
             SELECT id FROM head",
            fastrand::i64(..),
            known = MIGRATIONS.len()
        );
        let id = number(&self.script(AssertSqlSafe(sql)).await?[0], 0)?;
        self.commit().await.map(|()| id)
    }
}

/// Returns how many of the migrations a schema of this format has had.
pub fn require_known(format: i32) -> Result<usize> {
    let (found, known) = (format.cast_unsigned(), MIGRATIONS.len().try_into().unwrap_or(u32::MAX));
    if found > known {
        let path = "the schema hookmoor_inbox".into();
        return Err(InboxError::NewerFormat { path, found, known });
    }
    Ok(found as usize)
}
