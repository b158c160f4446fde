//! A second connection, which sees the tables as they are without the trial.
//!
//! A version of a row that only the trial sees is one that it wrote, and one that only the witness
//! sees is one that it replaced. Reading takes no lock that a writer waits for.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::{AssertSqlSafe, Row};

use super::table::parse;
use super::{Cells, Place};
use crate::runner::postgres::{Connection, Fault};

/// One of the two views, and what marks the versions that it alone may see.
pub struct Side<'a> {
    pub sees: &'a mut Connection,
    pub blind: &'a mut Connection,
    pub from: &'a str,
    pub mark: &'a str,
}

impl Side<'_> {
    /// Runs the searches until they have found `wanted` versions that are not `known`.
    pub async fn find(
        &mut self,
        searches: &[String],
        wanted: u64,
        known: &BTreeMap<Place, Cells>,
    ) -> Result<BTreeMap<Place, Cells>, Fault> {
        let (from, mark, mut found) = (self.from, self.mark, BTreeMap::new());
        for search in searches {
            if found.len() as u64 >= wanted {
                break;
            }
            let sql = format!("SELECT ctid::text FROM ({search}) AS found WHERE {mark}");
            let mut marked = places(self.sees, sql).await?;
            marked.retain(|place| !known.contains_key(place) && !found.contains_key(place));
            let unshared = unseen(self.blind, from, marked).await?;
            if unshared.is_empty() {
                continue;
            }
            // Looking again leaves out what another session changed between the two looks.
            let among = among(&unshared);
            let sql = format!(
                "SELECT ctid::text, row_to_json(found.*)::text FROM {from} AND {among} AND {mark}"
            );
            for row in self.sees.script(AssertSqlSafe(sql)).await? {
                found.insert(place(row.try_get(0)?), parse(row.try_get(1)?)?);
            }
        }
        Ok(found)
    }
}

/// Those of `wanted` where a connection sees no row.
pub async fn unseen(
    connection: &mut Connection,
    from: &str,
    wanted: BTreeSet<Place>,
) -> Result<BTreeSet<Place>, Fault> {
    if wanted.is_empty() {
        return Ok(wanted);
    }
    let sql = format!("SELECT ctid::text FROM {from} AND {}", among(&wanted));
    Ok(&wanted - &places(connection, sql).await?)
}

async fn places(connection: &mut Connection, sql: String) -> Result<BTreeSet<Place>, Fault> {
    let rows = connection.script(AssertSqlSafe(sql)).await?;
    rows.iter().map(|row| Ok(place(row.try_get(0)?))).collect()
}

fn place(ctid: &str) -> Place {
    let (page, slot) = ctid.trim_matches(['(', ')']).split_once(',').unwrap_or_default();
    (page.parse().unwrap_or_default(), slot.parse().unwrap_or_default())
}

fn among(places: &BTreeSet<Place>) -> String {
    let ctids: Vec<_> = places.iter().map(|(page, slot)| format!("\"({page},{slot})\"")).collect();
    format!("ctid = ANY ('{{{}}}'::tid[])", ctids.join(","))
}
