//! A table that a trial has written to, and where in it to look for the rows.

use std::collections::{BTreeSet, VecDeque};

use serde::Deserialize;
use sqlx::{AssertSqlSafe, Row};

use crate::runner::postgres::{Class, Connection, Fault};

/// A table of this many pages is read whole about as fast as it is probed.
const SMALL: u64 = 64;
const LAST_PAGES: u64 = 4;
const REMEMBERED_PAGES: usize = 12;
/// The most that a page of the usual size holds.
const ROWS_IN_A_PAGE: u32 = 291;
/// Of one index, since a clue may be a value that half the table has.
const MOST_PROBED: usize = 2_000;

#[derive(Deserialize)]
pub struct Table {
    /// A partition goes by its parent's.
    pub name: String,
    pub key: Vec<String>,
    /// A `FROM` clause, up to a further condition. None if this login may not read every row.
    pub from: Option<String>,
    indexed: Vec<Indexed>,
    /// Where its rows were last found. A connection keeps filling the same page.
    #[serde(skip)]
    recent: VecDeque<u64>,
}

/// A column that leads an index.
#[derive(Deserialize)]
struct Indexed {
    name: String,
    quoted: String,
    kind: String,
}

impl Table {
    pub async fn describe(connection: &mut Connection, oid: u32) -> Result<Self, Fault> {
        let sql = format!(
            "WITH this AS (
                 SELECT leaf, coalesce(pg_partition_root(leaf), leaf) AS root FROM (VALUES ({oid}::regclass)) AS given (leaf)
             ), readable AS (
                 SELECT c.oid, relkind FROM this, pg_catalog.pg_class c
                 WHERE c.oid IN (leaf, root) AND has_schema_privilege(relnamespace, 'USAGE')
                     AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
             ), indexes AS (
                 SELECT i.* FROM this, pg_catalog.pg_index i WHERE indrelid = leaf AND indisvalid AND indpred IS NULL
             )
             SELECT json_build_object(
                 'name', root::text,
                 'from', (SELECT CASE relkind WHEN 'r' THEN format('ONLY %s AS found WHERE true', leaf)
                                 ELSE format('%s AS found WHERE tableoid = {oid}', root) END
                          FROM readable ORDER BY relkind DESC LIMIT 1),
                 'key', ARRAY(
                     SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = leaf AND attnum = ANY ((
                         SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM indexes WHERE indisunique AND indexprs IS NULL
                         ORDER BY indisprimary DESC LIMIT 1)::int2[]) ORDER BY attnum),
                 'indexed', ARRAY(
                     SELECT json_build_object('name', attname, 'quoted', quote_ident(attname), 'kind', atttypid::regtype::text)
                     FROM pg_catalog.pg_attribute WHERE attrelid = leaf AND attnum IN (SELECT indkey[0] FROM indexes))
             )::text FROM this"
        );
        parse(connection.script(AssertSqlSafe(sql)).await?[0].try_get(0)?)
    }

    /// The values by which its indexes would find a row.
    pub fn clues_in<'a>(&'a self, row: &'a super::Cells) -> impl Iterator<Item = String> {
        let cells = self.indexed.iter().filter_map(|column| row.get(&column.name));
        cells.map(|cell| serde_json::from_str(cell.json()).unwrap_or_else(|_| cell.json().into()))
    }

    /// Queries for `ctid`, `xmin` and `xmax`, cheapest first. The last reads every row.
    pub fn searches(&self, from: &str, pages: u64, clues: &BTreeSet<String>) -> Vec<String> {
        let all = format!("SELECT ctid, xmin, xmax FROM {from}");
        if pages <= SMALL {
            return vec![all];
        }
        let probes = self.indexed.iter().filter_map(|column| {
            let condition = column.is_among(clues)?;
            Some(format!("({all} AND {condition} LIMIT {MOST_PROBED})"))
        });
        let near = (pages - LAST_PAGES..pages).chain(self.recent.iter().copied());
        let near = near.map(|page| page.to_string()).collect::<Vec<_>>().join(",");
        let near = format!(
            "{all} AND ctid = ANY (ARRAY(SELECT format('(%s,%s)', page, slot)::tid
                                         FROM unnest(ARRAY[{near}]) AS page, generate_series(1, {ROWS_IN_A_PAGE}) AS slot))"
        );
        let probes = probes.collect::<Vec<_>>().join(" UNION ALL ");
        [probes, near, all].into_iter().filter(|sql| !sql.is_empty()).collect()
    }

    pub fn remember(&mut self, (page, _): super::Place) {
        self.recent.retain(|&other| other != page);
        self.recent.truncate(REMEMBERED_PAGES - 1);
        self.recent.push_front(page);
    }
}

impl Indexed {
    fn is_among(&self, clues: &BTreeSet<String>) -> Option<String> {
        let (cast, fits): (_, fn(&str) -> bool) = match &*self.kind {
            "smallint" | "integer" | "bigint" => ("int8", |clue| clue.parse::<i64>().is_ok()),
            "text" | "character varying" => ("text", |clue| !clue.contains('\0')),
            "uuid" => ("uuid", is_uuid),
            _ => return None,
        };
        let literal = |clue: &String| format!("'{}'", clue.replace('\'', "''"));
        let literals: Vec<_> = clues.iter().filter(|clue| fits(clue)).map(literal).collect();
        (!literals.is_empty())
            .then(|| format!("{} = ANY (ARRAY[{}]::{cast}[])", self.quoted, literals.join(",")))
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// A `json` column keeps its line breaks, which are only ever whitespace.
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(&json.replace(['\n', '\r'], " "))
        .map_err(|error| Fault::new(Class::Event, "", format!("cannot read a row: {error}")))
}
