//! Whether two things write the same, apart from what differs by itself.
//!
//! Clocks, sequences and random ids make every run unique, and no catalog knows all their ways into a
//! row. So each thing is run again: a column that differs between equal runs is left out.

use std::collections::{BTreeMap, BTreeSet};

use super::RowDifference;
use crate::runner::{Action, Cell, Change};

type Column<'a> = (&'a str, &'a str);

/// What can be compared of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grain {
    Value,
    /// How much an update adds, as for a counter that live deliveries are moving.
    Step,
    /// Only whether it is NULL.
    Presence,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Writes,
    /// An update that leaves a row as it was does not count.
    FinalRows,
}

#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<RowDifference>,
    pub ignored: BTreeSet<String>,
}

/// Each side has the writes of one or more runs. They are the same if any two match.
pub fn compare(expected: &[Vec<Change>], found: &[Vec<Change>], subject: Subject) -> Comparison {
    let mut grains = grains_of(expected);
    // With one side steady and the other not, they do differ.
    if found.len() > 1 {
        let other = grains_of(found);
        for (column, grain) in &mut grains {
            *grain = other.get(column).map_or(*grain, |other| (*grain).min(*other));
        }
    }
    let lens = Lens { grains, subject };
    let pairs = expected.iter().flat_map(|one| found.iter().map(move |other| (one, other)));
    let differences = pairs.map(|(one, other)| lens.differences(one, other)).min_by_key(Vec::len);
    let ignored = lens.grains.iter().filter(|(_, grain)| **grain == Grain::Presence);
    Comparison {
        differences: differences.unwrap_or_default(),
        ignored: ignored.map(|((table, column), _)| format!("{table}.{column}")).collect(),
    }
}

/// The finest grain at which each column is the same in all these runs.
fn grains_of(runs: &[Vec<Change>]) -> BTreeMap<Column<'_>, Grain> {
    let mut columns: BTreeMap<Column, Vec<Vec<(&Change, &Cell)>>> = BTreeMap::new();
    for (run, changes) in runs.iter().enumerate() {
        for change in changes {
            for (name, cell) in change.cells() {
                let column = columns.entry((&change.table, name));
                column.or_insert_with(|| vec![Vec::new(); runs.len()])[run].push((change, cell));
            }
        }
    }
    let finest = |name: &str, runs: &[Vec<(&Change, &Cell)>]| {
        let seen = |run: &Vec<(&Change, &Cell)>, grain| {
            let mut seen: Vec<_> =
                run.iter().map(|(change, cell)| look(change, name, cell, grain)).collect();
            seen.sort_unstable();
            seen
        };
        let is_steady =
            |&grain: &Grain| runs[1..].iter().all(|run| seen(run, grain) == seen(&runs[0], grain));
        [Grain::Value, Grain::Step].into_iter().find(is_steady).unwrap_or(Grain::Presence)
    };
    columns.into_iter().map(|(column, runs)| (column, finest(column.1, &runs))).collect()
}

fn look(change: &Change, column: &str, cell: &Cell, grain: Grain) -> String {
    let number = |cell: &Cell| cell.json().parse::<f64>().ok();
    match (grain, change.was(column).and_then(number).zip(number(cell))) {
        (Grain::Step, Some((before, after))) => format!("{:+.6}", after - before),
        (Grain::Presence, _) if cell.json() != "null" => String::new(),
        _ => cell.json().to_owned(),
    }
}

struct Lens<'a> {
    grains: BTreeMap<Column<'a>, Grain>,
    subject: Subject,
}

type Seen<'a> = BTreeMap<&'a str, String>;

impl Lens<'_> {
    fn differences(&self, expected: &[Change], found: &[Change]) -> Vec<RowDifference> {
        let mut unmatched: BTreeMap<(&str, Action, Seen), [Vec<&Change>; 2]> = BTreeMap::new();
        for (side, changes) in [expected, found].into_iter().enumerate() {
            for change in changes.iter().filter(|change| self.counts(change)) {
                let sides =
                    unmatched.entry((&change.table, change.action, self.see(change))).or_default();
                if sides[1 - side].pop().is_none() {
                    sides[side].push(change);
                }
            }
        }

        let mut by_row: BTreeMap<_, [Vec<&Change>; 2]> = BTreeMap::new();
        for ((table, _, seen), sides) in &unmatched {
            for (side, changes) in sides.iter().enumerate() {
                for change in changes {
                    let key: Vec<_> = change.key.iter().map(|name| seen.get(&**name)).collect();
                    by_row.entry((*table, key)).or_default()[side].push(change);
                }
            }
        }
        let pairs = by_row.into_values().flat_map(|[expected, found]| {
            (0..expected.len().max(found.len()))
                .map(move |at| (expected.get(at).copied(), found.get(at).copied()))
        });
        pairs.map(|(expected, found)| self.difference(expected, found)).collect()
    }

    fn difference(&self, expected: Option<&Change>, found: Option<&Change>) -> RowDifference {
        let mut columns = BTreeSet::new();
        if let Some((one, other)) = expected.zip(found) {
            let (one, other) = (self.see(one), self.see(other));
            let names = one.keys().chain(other.keys());
            columns.extend(names.filter(|&name| one.get(name) != other.get(name)).copied());
        }
        let columns = columns.into_iter().map(str::to_owned).collect();
        RowDifference { expected: expected.cloned(), found: found.cloned(), columns }
    }

    fn counts(&self, change: &Change) -> bool {
        let is_changed =
            |(name, cell): (&str, &Cell)| match (change.was(name), self.grain(change, name)) {
                (Some(was), Grain::Presence) => (was.json() == "null") != (cell.json() == "null"),
                (was, _) => was != Some(cell),
            };
        self.subject == Subject::Writes
            || change.action != Action::Update
            || change.cells().any(is_changed)
    }

    fn see<'c>(&self, change: &'c Change) -> Seen<'c> {
        let seen = |(name, cell)| (name, look(change, name, cell, self.grain(change, name)));
        change.cells().map(seen).collect()
    }

    fn grain(&self, change: &Change, column: &str) -> Grain {
        self.grains.get(&(&*change.table, column)).copied().unwrap_or(Grain::Value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is one update of `n`, which also sets `at`.
    fn runs(runs: &[(u32, u32, &str)]) -> Vec<Vec<Change>> {
        let run = |(before, after, at): &(u32, u32, &str)| {
            let json = format!(
                r#"[{{"action": "update", "table": "t", "key": [],
                      "before": {{"n": {before}, "at": 0}}, "after": {{"n": {after}, "at": {at}}}}}]"#
            );
            serde_json::from_str(&json).unwrap()
        };
        runs.iter().map(run).collect()
    }

    fn differing(expected: &[(u32, u32, &str)], found: &[(u32, u32, &str)]) -> Vec<String> {
        let compared = compare(&runs(expected), &runs(found), Subject::Writes);
        compared.differences.into_iter().flat_map(|difference| difference.columns).collect()
    }

    #[test]
    fn a_clock_is_left_out_unless_only_one_side_has_it() {
        let clock = [(0, 1, "1"), (0, 1, "3")];
        assert!(differing(&clock, &[(0, 1, "2"), (0, 1, "4")]).is_empty());
        assert_eq!(differing(&clock, &[(0, 1, "9"), (0, 1, "9")]), ["at"]);
        assert_eq!(differing(&clock, &[(0, 1, "null")]), ["at"]);
    }

    #[test]
    fn a_clock_that_ticks_once_among_the_runs_is_no_difference() {
        assert!(differing(&[(0, 1, "1"), (0, 1, "2")], &[(0, 1, "2"), (0, 1, "2")]).is_empty());
    }

    #[test]
    fn a_counter_that_others_move_is_compared_by_its_step() {
        let adds_one = [(10, 11, "0"), (30, 31, "0")];
        assert!(differing(&adds_one, &[(20, 21, "0"), (40, 41, "0")]).is_empty());
        assert_eq!(differing(&adds_one, &[(20, 22, "0"), (40, 42, "0")]), ["n"]);
    }
}
