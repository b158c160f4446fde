//! Changed rows, a line each.

use crate::runner::{Action, Cell, Change};
use crate::text::clip;
use crate::trial::RowDifference;

const MOST_ROWS: usize = 20;
const LONGEST_VALUE: usize = 60;
const LONGEST_STATEMENT: usize = 100;

/// What to call the expected side, and the other.
pub type Sides = [&'static str; 2];

pub fn changes(changes: &[Change]) -> Vec<String> {
    let shown = changes.iter().take(MOST_ROWS).map(|change| describe(change, &[]));
    shown.chain(rest(changes.len())).collect()
}

pub fn differences(differences: &[RowDifference], sides: Sides) -> Vec<String> {
    let lines = differences.iter().take(MOST_ROWS).flat_map(
        |RowDifference { expected, found, columns }| {
            let written = sides.into_iter().zip([expected, found]);
            written.filter_map(|(side, change)| {
                Some(labelled(side, &describe(change.as_ref()?, columns)))
            })
        },
    );
    lines.chain(rest(differences.len())).collect()
}

pub fn labelled(side: &str, text: &str) -> String {
    format!("{:<10} {text}", format!("{side}:"))
}

fn rest(all: usize) -> Option<String> {
    (all > MOST_ROWS).then(|| format!("and {} more, which `--json` has", all - MOST_ROWS))
}

/// With its key, and `only` those columns if there are any.
fn describe(change: &Change, only: &[String]) -> String {
    let value = |cell: &Cell| clip(cell.json(), LONGEST_VALUE).into_owned();
    let is_key = |name: &str| change.key.iter().any(|key| key == name);
    let is_shown = |(name, cell): &(&str, &Cell)| match only {
        _ if is_key(name) => true,
        [] => change.was(name) != Some(cell),
        _ => only.iter().any(|wanted| wanted == name),
    };
    let mut cells: Vec<_> = change.cells().filter(is_shown).collect();
    cells.sort_by_key(|(name, _)| !is_key(name));
    let column = |(name, cell): (&str, &Cell)| match change.was(name).filter(|was| *was != cell) {
        Some(was) => format!("{name}: {} → {}", value(was), value(cell)),
        None => format!("{name}: {}", value(cell)),
    };
    let (table, columns) =
        (&change.table, cells.into_iter().map(column).collect::<Vec<_>>().join(", "));
    let line = match change.action {
        Action::Insert => format!("insert {table}  {columns}"),
        Action::Update if change.before == change.after => {
            format!("update {table} to what it held  {columns}")
        }
        Action::Update => format!("update {table}  {columns}"),
        Action::Delete => format!("delete {table}  {columns}"),
        Action::Unlisted => format!("write {table}  {columns}"),
        Action::Upsert => format!("no effect: upsert {table}  {columns}"),
        Action::Statement => format!("no effect: {}  {columns}", clip(table, LONGEST_STATEMENT)),
    };
    line.trim_end().to_owned()
}
