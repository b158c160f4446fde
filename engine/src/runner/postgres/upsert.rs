//! Queued rows, and the statements that write them.

use std::collections::HashMap;

use sqlx::postgres::PgQueryResult;
use sqlx::postgres::types::Oid;
use sqlx::{AssertSqlSafe, Row as _};

use super::{Class, Connection, Fault, Transaction, merge};
use crate::runner::contract::{Column, OnConflict};

/// Rows with equal shapes can share a statement.
#[derive(Debug, PartialEq)]
pub(super) struct Shape {
    pub table: String,
    /// The key's first.
    pub columns: Vec<String>,
    pub key_length: usize,
    pub conflict: OnConflict,
}

#[derive(Debug)]
pub struct Row {
    pub(super) shape: Shape,
    pub(super) texts: Vec<Option<String>>,
    /// Whether the row before it in the queue is from the same event.
    pub follows: bool,
}

impl Row {
    pub fn new(table: String, key: Vec<Column>, values: Vec<Column>, conflict: OnConflict) -> Self {
        let key_length = key.len();
        let (columns, texts) =
            key.into_iter().chain(values).map(|it| (it.name, it.value.into_text())).unzip();
        Self { shape: Shape { table, columns, key_length, conflict }, texts, follows: false }
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        let versions = match &self.shape.conflict {
            OnConflict::ReplaceUnlessOlder(columns) => &columns[..],
            _ => &[],
        };
        let strings = self.shape.columns.iter().chain(self.texts.iter().flatten()).chain(versions);
        size_of::<Self>()
            + self.shape.table.len()
            + strings.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

#[derive(Debug, Default)]
pub(super) struct Table {
    /// The same for all names and partitions of one table.
    pub identity: u32,
    /// Triggers, rules and views can tell a merged statement from single ones.
    pub watched: bool,
    pub types: HashMap<String, Oid>,
}

impl Transaction {
    pub fn queue(&mut self, row: Row) {
        self.queued.push(row);
    }

    /// Forgets the last `count` rows.
    pub fn unqueue(&mut self, count: usize) {
        self.queued.truncate(self.queued.len().saturating_sub(count));
    }

    /// Gives every later row a statement of its own. False if that was so already.
    pub fn stop_merging(&mut self) -> bool {
        std::mem::take(&mut self.merge)
    }

    /// Whether the table of any of the last `count` rows may run a function for it.
    pub(super) async fn queues_for_watched_table(&mut self, count: usize) -> Result<bool, Fault> {
        let from = self.queued.len().saturating_sub(count);
        self.look_up_tables(from).await?;
        Ok(self.queued[from..].iter().any(|row| self.tables[&row.shape.table].watched))
    }

    /// Those of the queued rows from this one on.
    async fn look_up_tables(&mut self, from: usize) -> Result<(), Fault> {
        for at in from..self.queued.len() {
            if !self.tables.contains_key(&self.queued[at].shape.table) {
                self.ensure_open().await?;
                self.dirty = true;
                let name = self.queued[at].shape.table.clone();
                let table = self.connection.look_up(&name).await?;
                self.tables.insert(name, table);
            }
        }
        Ok(())
    }

    /// Sends the queued rows. After a failure, none is queued any more.
    pub async fn flush(&mut self) -> Result<(), Fault> {
        let looked_up = self.look_up_tables(0).await;
        let rows = std::mem::take(&mut self.queued);
        looked_up?;
        self.dirty |= !rows.is_empty();
        for group in merge::plan(&rows, &self.tables, self.merge) {
            let shape = &group[0].shape;
            let casts = self.connection.casts_for(shape, &self.tables[&shape.table]).await?;
            let sql = statement(shape, &casts)
                .map_err(|message| Fault::new(Class::Event, "42601", message))?;
            let mut query = self.connection.query(AssertSqlSafe(sql));
            for column in 0..shape.columns.len() {
                query = query
                    .bind(group.iter().map(|row| row.texts[column].as_deref()).collect::<Vec<_>>());
            }
            let connection = &mut self.connection;
            let sent = connection.watch.over(query.execute(&mut connection.raw)).await;
            if let Some(calls) = &mut self.calls {
                let rows = sent.as_ref().ok().map(PgQueryResult::rows_affected);
                calls.upserted(group[0], &casts, rows, connection).await?;
            }
            sent?;
        }
        Ok(())
    }
}

impl Connection {
    /// Selecting from the table locks it, so the answer holds until the transaction ends.
    async fn look_up(&mut self, table: &str) -> Result<Table, Fault> {
        if table.contains('\0') || table.split('.').any(str::is_empty) {
            return Err(Fault::new(
                Class::Event,
                "42602",
                "name a table as `table` or `schema.table`",
            ));
        }
        let table = table_name(table);
        let sql = format!(
            "SELECT coalesce(pg_partition_root(c.oid)::oid, c.oid),
                    relkind NOT IN ('r', 'p') OR relhasrules OR (relhastriggers OR relkind = 'p') AND EXISTS (
                        SELECT FROM pg_catalog.pg_trigger WHERE NOT tgisinternal
                        AND tgrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))),
                    names, types
             FROM pg_catalog.pg_class c, LATERAL (
                 SELECT coalesce(array_agg(attname::text), '{{}}'), coalesce(array_agg(atttypid), '{{}}')
                 FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             ) AS columns (names, types)
             WHERE c.oid = '{}'::regclass AND NOT EXISTS (SELECT FROM {table} WHERE false)",
            table.replace('\'', "''")
        );
        let rows = self.fetch(self.query(AssertSqlSafe(sql))).await?;
        // A snapshot older than the table does not show it.
        let row = rows
            .first()
            .ok_or_else(|| Fault::new(Class::Contention, "40001", "the table has just changed"))?;
        let (names, types): (Vec<String>, Vec<Oid>) = (row.try_get(2)?, row.try_get(3)?);
        Ok(Table {
            identity: row.try_get::<Oid, _>(0)?.0,
            watched: row.try_get(1)?,
            types: names.into_iter().zip(types).collect(),
        })
    }

    async fn casts_for(&mut self, shape: &Shape, table: &Table) -> Result<Vec<String>, Fault> {
        let mut casts = Vec::new();
        for column in &shape.columns {
            let Some(&oid) = table.types.get(column) else {
                let message = format!(
                    "column {} of relation {} does not exist",
                    quote(column),
                    table_name(&shape.table)
                );
                return Err(Fault::new(Class::Missing, "42703", message));
            };
            casts.push(self.cast_name(oid).await?);
        }
        Ok(casts)
    }
}

fn statement(shape: &Shape, casts: &[String]) -> Result<String, String> {
    let names: Vec<String> = shape.columns.iter().map(|name| quote(name)).collect();
    let (key, values) = names.split_at(shape.key_length);
    let list =
        |item: &dyn Fn(usize) -> String| (0..names.len()).map(item).collect::<Vec<_>>().join(", ");
    let assignments: Vec<_> =
        values.iter().map(|name| format!("{name} = excluded.{name}")).collect();
    let update =
        format!("ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), assignments.join(", "));

    let conflict = match &shape.conflict {
        _ if names.is_empty() => return Err("an upsert needs at least one column".to_owned()),
        OnConflict::Keep if key.is_empty() => String::new(),
        _ if key.is_empty() => return Err("an upsert that replaces needs a key".to_owned()),
        OnConflict::Replace if !values.is_empty() => update,
        OnConflict::ReplaceUnlessOlder(version) if !values.is_empty() => {
            if let Some(name) = version.iter().find(|name| !shape.columns.contains(name)) {
                return Err(format!(
                    "the version column {} must be among the upsert's columns",
                    quote(name)
                ));
            }
            format!("{update} WHERE {}", version.iter().rev().fold("true".to_owned(), not_older))
        }
        _ => format!("ON CONFLICT ({}) DO NOTHING", key.join(", ")),
    };
    Ok(format!(
        "INSERT INTO {} AS stored ({}) SELECT {} FROM unnest({}) AS given ({}) {conflict}",
        table_name(&shape.table),
        names.join(", "),
        list(&|index| format!("c{index}::{}", casts[index])),
        list(&|index| format!("${}::text[]", index + 1)),
        list(&|index| format!("c{index}")),
    ))
}

/// One step of comparing versions in order, where NULL is oldest and `on_tie` decides a tie.
#[expect(clippy::needless_pass_by_value, clippy::ptr_arg, reason = "the signature of a fold")]
fn not_older(on_tie: String, column: &String) -> String {
    let (new, old) = (format!("excluded.{}", quote(column)), format!("stored.{}", quote(column)));
    format!(
        "CASE WHEN {new} IS NOT DISTINCT FROM {old} THEN {on_tie} ELSE {old} IS NULL OR {new} > {old} END"
    )
}

fn table_name(table: &str) -> String {
    table.splitn(2, '.').map(quote).collect::<Vec<_>>().join(".")
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
