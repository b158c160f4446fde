//! How many rows of each table a transaction has written, as Postgres counts them.

use sqlx::Row;

use super::Capture;
use crate::runner::postgres::{Fault, Transaction};

/// Failed writes are counted too, and so is each update of one row.
const COUNT: &str = "
    SELECT oid::int8, inserts, updates, deletes, pg_relation_size(oid) / current_setting('block_size')::int,
           (mxid_age('1')::int8 + 1) & 4294967295
    FROM pg_catalog.pg_class, pg_stat_get_xact_tuples_inserted(oid) AS inserts,
         pg_stat_get_xact_tuples_updated(oid) AS updates, pg_stat_get_xact_tuples_deleted(oid) AS deletes
    WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384 AND inserts + updates + deletes > 0";

#[derive(Default, Clone, Copy, PartialEq)]
pub(super) struct Counts {
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
}

impl Capture {
    /// The writes to each table since the last count.
    pub(super) async fn count(
        &mut self,
        trial: &mut Transaction,
    ) -> Result<Vec<(u32, Counts)>, Fault> {
        let mut since = Vec::new();
        for row in trial.connection.script(COUNT).await? {
            let number = |column| row.try_get(column).map(i64::cast_unsigned);
            let now = Counts { inserts: number(1)?, updates: number(2)?, deletes: number(3)? };
            let oid = u32::try_from(number(0)?).unwrap_or_default();
            let touched = self.touched.entry(oid).or_default();
            let then = std::mem::replace(&mut touched.counted, now);
            (touched.pages, self.multixacts.1) = (number(4)?, row.try_get(5)?);
            if now != then {
                let counts = Counts {
                    inserts: now.inserts.saturating_sub(then.inserts),
                    updates: now.updates.saturating_sub(then.updates),
                    deletes: now.deletes.saturating_sub(then.deletes),
                };
                since.push((oid, counts));
            }
        }
        Ok(since)
    }
}
