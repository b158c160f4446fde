//! `execute` and `query`, with parameters that behave like SQL literals.
//!
//! sqlx binds in binary and caches statements by their text alone, so a value of another type would
//! be misread. So every parameter travels as text, and its cast is written into the statement.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Either, Executor, Postgres, SqlSafeStr, SqlStr, Statement};

use super::capture::Calls;
use super::lexer::{self, Hole};
use super::rows::{explain, with_bounded_rows};
use super::{Class, Connection, Fault, Transaction};
use crate::runner::contract::{Rows, Value};

/// The protocol's own limit.
const MOST_PARAMETERS: usize = 65_535;
/// Statements remembered within one transaction.
const MOST_STATEMENTS: usize = 256;

type Signature = Vec<Option<&'static str>>;
pub(super) type Statements = HashMap<(String, Signature), Arc<Rewritten>>;

pub(super) struct Rewritten {
    sql: SqlStr,
    /// Which of the guest's parameters each of its own is. Unused ones are not sent.
    parameters: Vec<usize>,
}

impl Transaction {
    pub async fn execute(&mut self, sql: String, parameters: Vec<Value>) -> Result<u64, Fault> {
        let call = self.calls.is_some().then(|| Calls::statement(&sql, &parameters));
        let (_, query) = self.bind(sql, parameters).await?;
        let connection = &mut self.connection;
        let done = connection.watch.over(query.execute(&mut connection.raw)).await;
        let rows = done.map(|done| done.rows_affected()).map_err(explain);
        self.note(call, rows.as_ref().is_ok_and(|&rows| rows > 0));
        rows
    }

    pub async fn query(&mut self, sql: String, parameters: Vec<Value>) -> Result<Rows, Fault> {
        let noted = self.calls.is_some() && lexer::writes(&sql);
        let call = noted.then(|| Calls::statement(&sql, &parameters));
        let (sql, query) = self.bind(sql, parameters).await?;
        let rows = self.connection.rows(sql, query).await;
        self.note(call, rows.as_ref().is_ok_and(|rows| !rows.values.is_empty()));
        rows
    }

    async fn bind(
        &mut self,
        sql: String,
        values: Vec<Value>,
    ) -> Result<(SqlStr, Query<'static, Postgres, PgArguments>), Fault> {
        self.ensure_open().await?;
        self.flush().await?;
        self.dirty = true;
        let key = (sql, values.iter().map(Value::literal_type).collect());
        let rewritten = if let Some(known) = self.statements.get(&key) {
            known.clone()
        } else {
            let rewritten = Arc::new(self.connection.rewrite(&key.0, &key.1).await?);
            if self.statements.len() < MOST_STATEMENTS {
                self.statements.insert(key, rewritten.clone());
            }
            rewritten
        };
        let texts: Vec<_> = values.into_iter().map(Value::into_text).collect();
        let query = self.connection.query(rewritten.sql.clone());
        let query =
            rewritten.parameters.iter().fold(query, |query, &index| query.bind(&texts[index]));
        Ok((rewritten.sql.clone(), query))
    }
}

impl Connection {
    async fn rewrite(&mut self, sql: &str, signature: &Signature) -> Result<Rewritten, Fault> {
        let holes = lexer::holes(sql)
            .map_err(|refusal| Fault::new(Class::Event, "0A000", refusal.to_string()))?;
        let given = signature.len();
        if let Some(hole) = holes.iter().find(|hole| !(1..=given).contains(&hole.number)) {
            let message = format!(
                "the statement uses {}, but {given} parameters were given",
                &sql[hole.at.clone()]
            );
            return Err(Fault::new(Class::Event, "42P02", message));
        }
        if holes.len() > MOST_PARAMETERS {
            return Err(Fault::new(
                Class::Event,
                "54023",
                "too many parameters; pass an array or JSON instead",
            ));
        }
        let mut draft = Draft::new(sql, &holes, signature, Sharing::ByNumber);
        if draft.slots.iter().any(|slot| slot.cast.is_none()) {
            self.script("SAVEPOINT describe").await?;
            let mut sharing = Sharing::ByNumber;
            while let Err(fault) = self.infer(&mut draft).await {
                match (&*fault.code, draft.untyped_slot_named_in(&fault.message)) {
                    // One parameter stands where two types are wanted, as a literal could.
                    ("42P08", _) if sharing == Sharing::ByNumber => {
                        sharing = Sharing::None;
                        draft = Draft::new(sql, &holes, signature, sharing);
                    }
                    // Nothing says what it is, so it is text, as a literal would be.
                    ("42P18", Some(slot)) => slot.cast = Some("text".to_owned()),
                    _ => return Err(fault),
                }
                self.script("ROLLBACK TO describe").await?;
            }
            self.script("RELEASE describe").await?;
        }
        Ok(Rewritten {
            sql: AssertSqlSafe(Arc::<str>::from(with_bounded_rows(draft.render()))).into_sql_str(),
            parameters: draft.slots.iter().map(|slot| slot.parameter).collect(),
        })
    }

    /// Asks Postgres for the types that are still open.
    async fn infer(&mut self, draft: &mut Draft<'_>) -> Result<(), Fault> {
        // The number gets past sqlx's cache, whose answer may be from before an ALTER TABLE.
        let sql =
            AssertSqlSafe(format!("/* {} */ {}", fastrand::u64(..), draft.render())).into_sql_str();
        let described = self.watch.over(self.raw.prepare(sql)).await?;
        let Some(Either::Left(types)) = described.parameters() else {
            return Ok(());
        };
        for (slot, inferred) in draft.slots.iter_mut().zip(types) {
            if let (None, Some(oid)) = (&slot.cast, inferred.oid()) {
                slot.cast = Some(self.cast_name(oid).await?);
            }
        }
        Ok(())
    }
}

/// A statement whose parameters are being renumbered and typed.
struct Draft<'a> {
    sql: &'a str,
    /// Each hole, and its slot.
    holes: Vec<(&'a Hole, usize)>,
    slots: Vec<Slot>,
}

struct Slot {
    parameter: usize,
    cast: Option<String>,
}

/// Which holes share a slot. `GROUP BY` needs equal numbers to stay equal, so that is tried first.
#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    ByNumber,
    None,
}

impl<'a> Draft<'a> {
    fn new(sql: &'a str, holes: &'a [Hole], signature: &Signature, sharing: Sharing) -> Self {
        let (mut slots, mut slot_of) = (Vec::new(), HashMap::new());
        let mut place = |hole: &'a Hole| {
            let (parameter, cast) = (hole.number - 1, signature[hole.number - 1]);
            let apart = (sharing == Sharing::None && cast.is_none()).then_some(hole.at.start);
            let slot = *slot_of.entry((parameter, apart)).or_insert_with(|| {
                slots.push(Slot { parameter, cast: cast.map(str::to_owned) });
                slots.len() - 1
            });
            (hole, slot)
        };
        Self { sql, holes: holes.iter().map(&mut place).collect(), slots }
    }

    fn render(&self) -> String {
        let (mut sql, mut copied) = (String::new(), 0);
        for &(hole, slot) in &self.holes {
            sql += &self.sql[copied..hole.at.start];
            copied = hole.at.end;
            let _ = match &self.slots[slot].cast {
                Some(cast) => write!(sql, "(${}::text::{cast})", slot + 1),
                None => write!(sql, "${}", slot + 1),
            };
        }
        sql + &self.sql[copied..]
    }

    /// Postgres's messages are translated, but each has the `$n`.
    fn untyped_slot_named_in(&mut self, message: &str) -> Option<&mut Slot> {
        let digits = message.split_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        let slot = self.slots.get_mut(digits.parse::<usize>().ok()?.checked_sub(1)?)?;
        slot.cast.is_none().then_some(slot)
    }
}
