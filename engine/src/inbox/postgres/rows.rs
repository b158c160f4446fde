//! Reading rows. Postgres has no unsigned numbers, so hashes are stored by their bits.

use std::collections::HashMap;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::session::Session;
use crate::event::{Event, PackedRequest, Request, Seq};
use crate::inbox::encoding::decode_event;
use crate::inbox::queues::hash;
use crate::inbox::{InboxError, Result};

pub fn owner(name: &str) -> i64 {
    hash(name).cast_signed()
}

/// For a number or a time that may be past any that is stored.
pub fn bound(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Rows are written a column at a time, each as an array.
pub fn column<T>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.collect()
}

pub fn signed(numbers: impl IntoIterator<Item = u64>) -> Vec<i64> {
    numbers.into_iter().map(u64::cast_signed).collect()
}

pub fn number(row: &PgRow, at: usize) -> Result<u64> {
    Ok(row.try_get::<i64, _>(at)?.cast_unsigned())
}

pub fn maybe_number(row: &PgRow, at: usize) -> Result<Option<u64>> {
    Ok(row.try_get::<Option<i64>, _>(at)?.map(i64::cast_unsigned))
}

pub fn numbers(row: &PgRow, at: usize) -> Result<Vec<u64>> {
    Ok(row.try_get::<Vec<i64>, _>(at)?.into_iter().map(i64::cast_unsigned).collect())
}

pub fn unpack(packed: &PackedRequest) -> Result<Request> {
    Request::unpack(&packed.0).ok_or(InboxError::Damaged("request"))
}

/// From rows of `seq, record`.
pub fn events(rows: &[PgRow]) -> Result<Vec<(Seq, Event)>> {
    rows.iter().map(|row| Ok((number(row, 0)?, decode_event(row.try_get(1)?)?))).collect()
}

impl Session {
    /// Those that are still stored, oldest first.
    pub async fn events(
        &mut self,
        seqs: impl IntoIterator<Item = Seq>,
    ) -> Result<Vec<(Seq, Event)>> {
        let query = sqlx::query("SELECT seq, record FROM events WHERE seq = ANY ($1) ORDER BY seq");
        events(&self.fetch(query.bind(signed(seqs))).await?)
    }

    /// The first `at_least` requests, and more until they hold `budget` bytes. One that is no longer
    /// stored is empty.
    pub async fn requests(
        &mut self,
        mut ids: Vec<u64>,
        at_least: usize,
        budget: usize,
    ) -> Result<HashMap<u64, PackedRequest>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        ids.dedup();
        let sql = "
            SELECT id, packed FROM (
                SELECT id, n, packed, sum(octet_length(packed)) OVER (ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
                FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (id, n)
                LEFT JOIN LATERAL (SELECT packed FROM requests WHERE id = wanted.id OFFSET 0) found ON true
            ) sized WHERE n <= $2 OR coalesce(before, 0) < $3";
        let rows = self
            .fetch(sqlx::query(sql).bind(signed(ids)).bind(bound(at_least)).bind(bound(budget)))
            .await?;
        let request = |row| {
            Ok((
                number(row, 0)?,
                PackedRequest(row.try_get::<Option<_>, _>(1)?.unwrap_or_default()),
            ))
        };
        rows.iter().map(request).collect()
    }
}
