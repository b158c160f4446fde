//! The ledger: a row for each handler and event that has taken effect, written in the same
//! transaction as the effect. Beside it, each lane counts its commits, so that a restore shows.
//!
//! Rows are pruned, so past the horizon a missing row proves nothing, and no delivery may rely on it.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use sqlx::{AssertSqlSafe, Row};

use super::{Connection, Fault};
use crate::event::{Job, Moment};
use crate::faults;

const HORIZON: Duration = Duration::from_hours(90 * 24);
/// A day more, since Postgres has a clock of its own.
const ROWS_KEPT: &str = "91 days";
/// Of the table's pages in one statement. An index by time would cost every row another write.
const PAGES_AT_ONCE: usize = 500;

pub const BEYOND_HORIZON: &str = "it is over 90 days old, so the ledger can no longer tell whether it \
    took effect, and a retry will not run it; look in the database, then `hookmoor replay ID` runs it \
    regardless, or `hookmoor dismiss ID` lets it go";

/// Whether the row of an earlier run could have been pruned. No run precedes the event's arrival,
/// or the replay that asked for it.
pub fn is_beyond_horizon(job: &Job, now: Moment) -> bool {
    let earliest_run = job.delivery.replayed_at().unwrap_or_default().max(job.event.received_at);
    now.since(earliest_run) > HORIZON
}

/// It holds a lock until its transaction ends, so that engines and `migrate` take turns.
pub const CREATE_SCHEMA: &str = "
    SELECT pg_catalog.pg_advisory_xact_lock(hashtext('hookmoor'), 0);
    DO $$ BEGIN
        -- CREATE SCHEMA IF NOT EXISTS wants the right to create one even where it exists.
        IF pg_catalog.to_regnamespace('hookmoor') IS NULL THEN CREATE SCHEMA hookmoor; END IF;
    END $$";

const CREATE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS hookmoor.ledger (
        key        uuid PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now(),
        generation integer NOT NULL
    );
    CREATE TABLE IF NOT EXISTS hookmoor.marks (
        lane   bigint PRIMARY KEY,
        serial bigint NOT NULL
    )";

/// Sorted, since claims in opposite orders deadlock.
const CLAIM: &str = "
    WITH won AS (
        INSERT INTO hookmoor.ledger AS ledger (key, generation)
        SELECT key::uuid, generation FROM unnest($1::text[], $2::int4[]) AS wanted (key, generation) ORDER BY 1
        ON CONFLICT (key) DO UPDATE SET generation = excluded.generation, applied_at = now()
            WHERE ledger.generation < excluded.generation
        RETURNING key
    ), mark AS (
        INSERT INTO hookmoor.marks AS marks VALUES ($3, 1)
        ON CONFLICT (lane) DO UPDATE SET serial = marks.serial + 1
        RETURNING serial
    )
    SELECT (SELECT coalesce(string_agg(uuid_send(key), ''), '') FROM won), serial, pg_backend_pid(), txid_current()
    FROM mark";

/// A first run leaves no row, and a later one leaves the generation before it.
const RELEASE: &str = "
    WITH lowered AS (
        UPDATE hookmoor.ledger SET generation = generation - 1 WHERE key = ANY ($1::text[]::uuid[]) AND generation > 0
    )
    DELETE FROM hookmoor.ledger WHERE key = ANY ($1::text[]::uuid[]) AND generation = 0";

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub key: [u8; 16],
    pub generation: u32,
}

pub struct Claimed {
    /// For each entry, whether it is ours to apply.
    pub won: Vec<bool>,
    /// The number that this commit will have in its lane.
    pub serial: i64,
}

impl Connection {
    /// Makes sure that the database can be written and has a ledger, and returns the lanes' serials.
    pub async fn check(&mut self, lanes: &[i64]) -> Result<BTreeMap<i64, i64>, Fault> {
        self.ensure_ledger().await?;
        let lanes = lanes.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let sql =
            format!("SELECT lane, serial FROM hookmoor.marks WHERE lane = ANY ('{{{lanes}}}')");
        let rows = self.script(AssertSqlSafe(sql)).await.map_err(advise)?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    pub async fn ensure_ledger(&mut self) -> Result<(), Fault> {
        let sql = "SELECT current_setting('transaction_read_only')::bool,
                          to_regclass('hookmoor.ledger') IS NULL OR to_regclass('hookmoor.marks') IS NULL";
        let facts = self.script(sql).await.map_err(advise)?;
        if facts[0].try_get(0)? {
            return Err(Fault::outage("the database is read-only; point its URL at the primary"));
        }
        if facts[0].try_get(1)? {
            self.script(AssertSqlSafe(format!("BEGIN; {CREATE_SCHEMA}; {CREATE_TABLES}; COMMIT")))
                .await
                .map_err(advise)?;
        }
        Ok(())
    }

    pub(super) async fn claim(&mut self, entries: &[Entry], lane: i64) -> Result<Claimed, Fault> {
        let generations: Vec<i32> =
            entries.iter().map(|entry| entry.generation.cast_signed()).collect();
        let query = self.query(CLAIM).bind(keys(entries)).bind(generations).bind(lane);
        let row = &self.fetch(query).await.map_err(advise)?[0];
        self.watch.backend = Some((row.try_get(2)?, row.try_get(3)?));
        let won: HashSet<&[u8]> = row.try_get::<&[u8], _>(0)?.chunks(16).collect();
        let is_won = |entry: &Entry| won.contains(&entry.key[..]) || faults::is_on("broken-ledger");
        Ok(Claimed { won: entries.iter().map(is_won).collect(), serial: row.try_get(1)? })
    }

    /// Only a hint, since it takes no lock: the claim decides.
    pub(super) async fn has_applied(&mut self, entry: Entry) -> Result<bool, Fault> {
        let (key, generation) = (&keys(&[entry])[0], entry.generation);
        let sql = format!(
            "SELECT FROM hookmoor.ledger WHERE key = '{key}' AND generation >= {generation}"
        );
        Ok(!self.script(AssertSqlSafe(sql)).await.map_err(advise)?.is_empty())
    }

    /// Deletes the rows that are past the horizon, and returns how many.
    pub async fn prune_ledger(&mut self) -> Result<u64, Fault> {
        let sql = "SELECT coalesce(pg_catalog.pg_relation_size(to_regclass('hookmoor.ledger')), 0)
                          / current_setting('block_size')::int8";
        let (pages, mut pruned): (i64, _) = (self.script(sql).await?[0].try_get(0)?, 0);
        for from in (0..pages.cast_unsigned()).step_by(PAGES_AT_ONCE) {
            // It waits for no claim, so it can be part of no deadlock.
            let sql = format!(
                "WITH pruned AS (
                     DELETE FROM hookmoor.ledger WHERE ctid = ANY (ARRAY(
                         SELECT ctid FROM hookmoor.ledger
                         WHERE ctid >= '({from},0)' AND ctid < '({},0)'
                           AND applied_at < now() - interval '{ROWS_KEPT}'
                         FOR UPDATE SKIP LOCKED))
                     RETURNING 1)
                 SELECT count(*) FROM pruned",
                from + PAGES_AT_ONCE as u64
            );
            let rows = self.script(AssertSqlSafe(sql)).await.map_err(advise)?;
            pruned += rows[0].try_get::<i64, _>(0)?.cast_unsigned();
        }
        Ok(pruned)
    }

    pub(super) async fn release(&mut self, entries: &[Entry]) -> Result<(), Fault> {
        self.fetch(self.query(RELEASE).bind(keys(entries))).await.map(drop).map_err(advise)
    }
}

fn keys(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| format!("{:032x}", u128::from_be_bytes(entry.key))).collect()
}

fn advise(mut fault: Fault) -> Fault {
    if fault.code == "42501" {
        fault.message += "; the ledger needs CREATE on the database, or USAGE on the schema `hookmoor` and \
                          SELECT, INSERT, UPDATE and DELETE on its tables";
    }
    fault.of_the_engine()
}
