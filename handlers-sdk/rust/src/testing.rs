//! Runs a handler under `cargo test`, with no engine and no Postgres.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use serde_json::Value as Json;

use crate::{Event, Failure, Outcome, Payload, Transaction, Value, glue};

/// A row, by column.
pub type Columns = BTreeMap<String, Value>;

/// Stands in for the engine, and records what the handler asks of it.
#[derive(Debug, Default)]
pub struct Fake {
    /// The event's type, if it is not the JSON's own.
    pub kind: Option<String>,
    /// The handler's `settings`.
    pub settings: serde_json::Map<String, Json>,
    /// The request's headers.
    pub headers: Vec<(String, String)>,
    /// The rows of each statement in turn. After those, a query finds none and `execute` one.
    pub answers: VecDeque<Vec<Columns>>,
    /// Each table written, with the row.
    pub upserts: Vec<(String, Columns)>,
    /// Each statement run, with its parameters.
    pub statements: Vec<(String, Vec<Value>)>,
    /// Each line logged or printed.
    pub lines: Vec<String>,
}

thread_local! {
    static FAKE: RefCell<Fake> = RefCell::default();
    static BODY: RefCell<String> = RefCell::default();
}

impl Fake {
    /// Runs a handler on an event, whose id and type are the JSON's own.
    pub fn run<P: Payload, O: Into<Outcome>>(
        &mut self,
        handler: impl FnOnce(Event<P>, &Transaction) -> Result<O, Failure>,
        json: &str,
    ) -> Result<Outcome, Failure> {
        let own: Json = serde_json::from_str(json)?;
        let text = |name: &str| own[name].as_str().unwrap_or("test").to_owned();
        let event = glue::Event {
            source: "test".to_owned(),
            id: text("id"),
            kind: self.kind.clone().unwrap_or_else(|| text("type")),
            json: Some(json.to_owned()),
        };
        BODY.set(json.to_owned());
        FAKE.set(std::mem::take(self));
        let result = glue::run(event, handler);
        *self = FAKE.take();
        result
    }
}

/// The contract's interfaces, with their signatures.
#[allow(clippy::unnecessary_wraps)]
pub(crate) mod host {
    pub mod context {
        use super::super::{BODY, FAKE, Json};
        use crate::bindings::hookmoor::handler::context::Level;

        pub fn raw_body() -> Vec<u8> {
            BODY.with_borrow(|body| body.clone().into())
        }

        pub fn headers() -> Vec<(String, Vec<u8>)> {
            let headers = FAKE.with_borrow(|fake| fake.headers.clone());
            headers.into_iter().map(|(name, value)| (name.to_lowercase(), value.into())).collect()
        }

        pub fn attribute(name: &str) -> Option<String> {
            let known = [("attempt", "1"), ("replay", "false"), ("idempotency-key", "test")];
            known.iter().find(|known| known.0 == name).map(|known| known.1.to_owned())
        }

        pub fn settings() -> String {
            FAKE.with_borrow(|fake| Json::Object(fake.settings.clone()).to_string())
        }

        pub fn log(_: Level, line: &str) {
            std::println!("{line}");
            FAKE.with_borrow_mut(|fake| fake.lines.push(line.to_owned()));
        }
    }

    pub mod db {
        use super::super::{Columns, FAKE};
        use crate::bindings::hookmoor::handler::db::{Column, OnConflict, Rows, SqlError, Value};

        pub fn upsert(table: &str, key: &[Column], values: &[Column], _: &OnConflict) {
            let row = key.iter().chain(values).map(|it| (it.name.clone(), it.value.clone()));
            FAKE.with_borrow_mut(|fake| fake.upserts.push((table.to_owned(), row.collect())));
        }

        pub fn execute(sql: &str, params: &[Value]) -> Result<u64, SqlError> {
            Ok(answer(sql, params).map_or(1, |rows| rows.len() as u64))
        }

        pub fn query(sql: &str, params: &[Value]) -> Result<Rows, SqlError> {
            let rows = answer(sql, params).unwrap_or_default();
            let columns = rows.iter().take(1).flat_map(Columns::keys).cloned().collect();
            let values = rows.into_iter().map(|row| row.into_values().collect()).collect();
            Ok(Rows { columns, values })
        }

        fn answer(sql: &str, params: &[Value]) -> Option<Vec<Columns>> {
            FAKE.with_borrow_mut(|fake| {
                fake.statements.push((sql.to_owned(), params.to_vec()));
                fake.answers.pop_front()
            })
        }
    }
}
