//! The writes that a handler asked for, kept for those that change no row.
//!
//! An event that has been applied already meets its own rows, and `keep` or `DO NOTHING` then hides
//! what a version would have written.

use sqlx::{AssertSqlSafe, Row as _};

use super::table::parse;
use super::{Action, Cell, Change};
use crate::runner::contract::Value;
use crate::runner::postgres::{Connection, Fault, Row, Transaction};

/// For one event.
const MOST_CALLS: usize = 10_000;

/// Each, and whether Postgres said that it affected a row.
#[derive(Default)]
pub struct Calls(Vec<(Change, bool)>);

impl Calls {
    pub fn statement(sql: &str, parameters: &[Value]) -> Change {
        let cell = |(value, number): (&Value, usize)| {
            (format!("${number}"), Cell::of(value.clone().into_text()))
        };
        let sql = sql.split_whitespace().collect::<Vec<_>>().join(" ");
        Change::note(Action::Statement, &sql, parameters.iter().zip(1..).map(cell).collect())
    }

    /// `affected` is none if the statement failed.
    pub async fn upserted(
        &mut self,
        Row { shape, texts, .. }: &Row,
        casts: &[String],
        affected: Option<u64>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let mut cells: Vec<Cell> = texts.iter().map(Cell::of).collect();
        if affected == Some(0) {
            // As they would be stored, since two versions may spell one value differently.
            let stored = |(cast, number)| format!("to_json(${number}::text::{cast})");
            let stored: Vec<_> = casts.iter().zip(1_usize..).map(stored).collect();
            let sql = format!("SELECT to_json(ARRAY[{}])::text", stored.join(","));
            let query = connection.query(AssertSqlSafe(sql));
            let query = texts.iter().fold(query, |query, text| query.bind(text.clone()));
            cells = parse(connection.fetch(query).await?[0].try_get(0)?)?;
        }
        let row = shape.columns.iter().cloned().zip(cells).collect();
        let key = shape.columns[..shape.key_length].to_vec();
        self.add(
            Change { key, ..Change::note(Action::Upsert, &shape.table, row) },
            affected > Some(0),
        );
        Ok(())
    }

    fn add(&mut self, call: Change, affected: bool) {
        if self.0.len() < MOST_CALLS {
            self.0.push((call, affected));
        }
    }
}

impl Transaction {
    pub(in crate::runner::postgres) fn note(&mut self, call: Option<Change>, affected: bool) {
        if let Some((calls, call)) = self.calls.as_mut().zip(call) {
            calls.add(call, affected);
        }
    }

    /// The last event's writes that had no effect. If it changed no row, that is all of them.
    pub fn idle_writes(&mut self, changed_rows: bool) -> Vec<Change> {
        let calls = self.calls.take().unwrap_or_default().0.into_iter();
        calls.filter(|(_, affected)| !(changed_rows && *affected)).map(|(call, _)| call).collect()
    }
}
