//! A query's result as the contract's values.
//!
//! sqlx takes results in binary. Types that the contract has no variant for go back to Postgres to be
//! printed, so every type, an extension's too, reads exactly as it does in psql.

use futures_util::TryStreamExt;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgColumn, PgRow, PgTypeInfo};
use sqlx::query::Query;
use sqlx::{
    AssertSqlSafe, Column, Encode, Executor, Postgres, Row, SqlStr, Statement, Type, ValueRef,
};

use super::{Class, Connection, Fault, lexer};
use crate::runner::contract::{Rows, Value};

const MOST_BYTES: usize = 32 << 20;
const PRINTED_AT_ONCE: usize = 1_000;
/// Plain SQL cannot raise an error, so a cast of this text fails in its place.
const ROW_TOO_LARGE: &str = "hookmoor_row_too_large_";

/// Has Postgres refuse a row that is over the limit by itself. sqlx would take it whole, up to 1 GB.
pub(super) fn with_bounded_rows(sql: String) -> String {
    let Some(query) = lexer::subquery(&sql) else { return sql };
    let size = "pg_catalog.pg_column_size(hookmoor_result.*)";
    format!(
        "WITH hookmoor_result AS MATERIALIZED ({query}) SELECT * FROM hookmoor_result \
         WHERE CASE WHEN {size} <= {MOST_BYTES} THEN true ELSE ('{ROW_TOO_LARGE}' || {size})::bool END"
    )
}

/// Words the error that [`with_bounded_rows`] causes.
pub(super) fn explain(fault: Fault) -> Fault {
    if fault.code == "22P02" && fault.message.contains(ROW_TOO_LARGE) { too_large() } else { fault }
}

fn too_large() -> Fault {
    let message =
        format!("the result is over {} MiB; select fewer rows or columns", MOST_BYTES >> 20);
    Fault::new(Class::Event, "54000", message)
}

impl Connection {
    pub(super) async fn rows(
        &mut self,
        sql: SqlStr,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Rows, Fault> {
        let mut result = Gathered::default();
        let gather = async {
            let mut stream = query.fetch(&mut self.raw);
            while let Some(row) = stream.try_next().await? {
                if !result.add(&row)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        if !self.watch.over(gather).await.map_err(explain)? {
            self.watch.abandon().await;
            return Err(too_large());
        }

        let Gathered { columns, mut values, unprinted, .. } = result;
        for chunk in unprinted.chunks(PRINTED_AT_ONCE) {
            for (cell, text) in chunk.iter().zip(self.print(chunk).await?) {
                values[cell.row][cell.column] = Value::Text(text);
            }
        }
        let columns = match columns {
            Some(columns) => columns,
            None => names(self.watch.over(self.raw.prepare(sql)).await?.columns()),
        };
        Ok(Rows { columns, values })
    }

    async fn print(&mut self, cells: &[Unprinted]) -> Result<Vec<String>, Fault> {
        let printed: Vec<_> =
            (1..=cells.len()).map(|number| format!("pg_catalog.concat(${number})")).collect();
        // Never cached: the text is the same whatever the types.
        let query = sqlx::query(AssertSqlSafe(format!("SELECT ARRAY[{}]", printed.join(","))))
            .persistent(false);
        Ok(self.fetch(cells.iter().fold(query, Query::bind)).await?[0].try_get(0)?)
    }
}

#[derive(Default)]
struct Gathered {
    columns: Option<Vec<String>>,
    values: Vec<Vec<Value>>,
    unprinted: Vec<Unprinted>,
    bytes: usize,
}

impl Gathered {
    /// False if the row takes the result over the limit.
    fn add(&mut self, row: &PgRow) -> sqlx::Result<bool> {
        self.columns.get_or_insert_with(|| names(row.columns()));
        let mut values = Vec::with_capacity(row.len());
        self.bytes += size_of::<Vec<Value>>();
        for column in 0..row.len() {
            let raw = row.try_get_raw(column)?;
            let bytes = raw.as_bytes().unwrap_or_default();
            self.bytes += size_of::<Value>() + bytes.len();
            if self.bytes > MOST_BYTES {
                return Ok(false);
            }
            let oid = raw.type_info().oid().unwrap_or_default();
            let value = if raw.is_null() { Some(Value::Null) } else { decode(row, column, oid)? };
            if value.is_none() {
                self.unprinted.push(Unprinted {
                    row: self.values.len(),
                    column,
                    oid,
                    bytes: bytes.to_vec(),
                });
            }
            values.push(value.unwrap_or(Value::Null));
        }
        self.values.push(values);
        Ok(self.bytes <= MOST_BYTES)
    }
}

fn names(columns: &[PgColumn]) -> Vec<String> {
    columns.iter().map(|column| column.name().to_owned()).collect()
}

/// The ids are those of `pg_type`, where they never change.
fn decode(row: &PgRow, column: usize, Oid(oid): Oid) -> sqlx::Result<Option<Value>> {
    Ok(Some(match oid {
        16 => Value::Boolean(row.try_get_unchecked(column)?),
        17 => Value::Bytes(row.try_get_unchecked(column)?),
        20 | 21 | 23 => Value::Integer(row.try_get_unchecked(column)?),
        19 | 25 | 1042 | 1043 => Value::Text(row.try_get_unchecked(column)?),
        114 => Value::Json(row.try_get_unchecked(column)?),
        // jsonb leads with its version, the byte 1.
        3802 => Value::Json(row.try_get_unchecked::<&str, _>(column)?[1..].to_owned()),
        // Through its digits, so that 0.1 does not become 0.10000000149.
        700 => Value::Real(
            row.try_get_unchecked::<f32, _>(column)?.to_string().parse().unwrap_or(f64::NAN),
        ),
        701 => Value::Real(row.try_get_unchecked(column)?),
        2278 => Value::Null,
        _ => return Ok(None),
    }))
}

/// A value in its type's binary form, and where it belongs.
struct Unprinted {
    row: usize,
    column: usize,
    oid: Oid,
    bytes: Vec<u8>,
}

impl Type<Postgres> for Unprinted {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(0))
    }
}

impl Encode<'_, Postgres> for Unprinted {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(&self.bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(self.oid))
    }
}
