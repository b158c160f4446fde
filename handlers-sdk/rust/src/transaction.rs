//! Postgres, inside the transaction that the engine commits with the event's ledger row.

use std::rc::Rc;

use crate::bindings::hookmoor::handler::db::{Column, OnConflict};
use crate::host::db;
use crate::{Failure, FromValue, Params, ToValue, Value};

/// A failed statement. The attempt is over: all later calls fail, and nothing commits.
pub use crate::bindings::hookmoor::handler::db::SqlError;

/// The event's transaction.
#[derive(Debug)]
pub struct Transaction(pub(crate) ());

impl Transaction {
    /// Starts a row for `table` or `schema.table`. This is the fast way to write, since the engine
    /// merges many events' rows into one statement.
    pub fn upsert<'a>(&self, table: &'a str) -> Upsert<'a> {
        Upsert { table, key: Vec::new(), values: Vec::new() }
    }

    /// Runs one data statement now, and returns how many rows it changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<u64, SqlError> {
        db::execute(sql, &params.to_values())
    }

    /// Runs one data statement now, and returns its rows.
    pub fn query(&self, sql: &str, params: impl Params) -> Result<Vec<Row>, SqlError> {
        let result = db::query(sql, &params.to_values())?;
        let columns: Rc<[String]> = result.columns.into();
        let row = |values| Row { columns: columns.clone(), values };
        Ok(result.values.into_iter().map(row).collect())
    }
}

/// A row being described.
#[derive(Debug)]
#[must_use = "nothing is written until `keep`, `replace` or `replace_unless_older`"]
pub struct Upsert<'a> {
    table: &'a str,
    key: Vec<Column>,
    values: Vec<Column>,
}

impl Upsert<'_> {
    /// Adds a column of the table's primary key or unique index.
    pub fn key(mut self, name: &str, value: impl ToValue) -> Self {
        self.key.push(column(name, &value));
        self
    }

    /// Adds any other column.
    pub fn set(mut self, name: &str, value: impl ToValue) -> Self {
        self.values.push(column(name, &value));
        self
    }

    /// Writes the row, unless one with its key exists.
    pub fn keep(self) {
        self.write(&OnConflict::Keep);
    }

    /// Writes the row, over any with its key.
    pub fn replace(self) {
        self.write(&OnConflict::Replace);
    }

    /// Writes the row, unless the stored one is greater in the `version` columns, compared in order.
    pub fn replace_unless_older(self, version: &[&str]) {
        let version = version.iter().map(ToString::to_string).collect();
        self.write(&OnConflict::ReplaceUnlessOlder(version));
    }

    fn write(self, conflict: &OnConflict) {
        db::upsert(self.table, &self.key, &self.values, conflict);
    }
}

fn column(name: &str, value: &impl ToValue) -> Column {
    Column { name: name.to_owned(), value: value.to_value() }
}

/// A row of a query's result.
#[derive(Debug)]
pub struct Row {
    columns: Rc<[String]>,
    values: Vec<Value>,
}

impl Row {
    /// The value of a column.
    pub fn get<T: FromValue>(&self, column: &str) -> Result<T, Failure> {
        let Some(index) = self.columns.iter().position(|name| name == column) else {
            let columns = self.columns.join(", ");
            return Err(Failure::retry(format!("no column `{column}` among {columns}")));
        };
        T::from_value(&self.values[index]).ok_or_else(|| {
            let wanted = std::any::type_name::<T>();
            Failure::retry(format!(
                "column `{column}` cannot be read as {wanted}; use `Option` if it can be NULL, \
                 `Decimal` for numeric, and `String` for uuid and time columns"
            ))
        })
    }
}
