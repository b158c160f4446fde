//! What a handler did to a row.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::table::Table;

/// How many rows an old one is compared with, where no key says which it became.
const NEIGHBOURS: usize = 64;

/// A value as JSON text, so that no number loses a digit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cell(Box<RawValue>);

pub type Cells = BTreeMap<String, Cell>;

impl Cell {
    pub(super) fn of(value: impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(&value).expect("it is plain data"))
    }

    pub fn json(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RowAction)]
pub enum Action {
    Insert,
    Update,
    Delete,
    /// Rows that could only be counted. `after` says how many, and why.
    Unlisted,
    /// An `upsert` that changed nothing. `after` is the row that it offered.
    Upsert,
    /// A statement that changed nothing. `after` holds its parameters.
    Statement,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = RowChange)]
pub struct Change {
    pub action: Action,
    /// For a statement, its text.
    pub table: String,
    /// The columns that name the row.
    pub key: Vec<String>,
    #[schema(value_type = Option<Object>)]
    pub before: Option<Cells>,
    #[schema(value_type = Option<Object>)]
    pub after: Option<Cells>,
}

impl Change {
    pub(super) fn note(action: Action, table: &str, after: Cells) -> Self {
        Self { action, table: table.to_owned(), key: Vec::new(), before: None, after: Some(after) }
    }

    /// The row as it ends, or as it was if it is deleted.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &Cell)> {
        let row = self.after.as_ref().or(self.before.as_ref());
        row.into_iter().flatten().map(|(name, cell)| (name.as_str(), cell))
    }

    /// What a column held before an update.
    pub fn was(&self, column: &str) -> Option<&Cell> {
        self.before.as_ref().filter(|_| self.after.is_some())?.get(column)
    }
}

/// By table. Its partitions go together, so that a row that moves is an update.
#[derive(Default)]
pub(super) struct Found {
    versions: BTreeMap<String, Versions>,
    unlisted: Vec<Change>,
}

impl Found {
    pub fn add(
        &mut self,
        table: &Table,
        old: impl IntoIterator<Item = Cells>,
        new: impl IntoIterator<Item = Cells>,
        updates: u64,
    ) {
        let versions = self.versions.entry(table.name.clone()).or_default();
        versions.key.clone_from(&table.key);
        versions.old.extend(old);
        versions.new.extend(new);
        versions.updates += updates;
    }

    pub fn add_unlisted(&mut self, table: &Table, writes: u64) {
        let because =
            if table.from.is_some() { "too many to list" } else { "this login may not read them" };
        let after =
            [("rows".to_owned(), Cell::of(writes)), ("because".to_owned(), Cell::of(because))];
        if writes > 0 {
            self.unlisted.push(Change::note(Action::Unlisted, &table.name, after.into()));
        }
    }

    pub fn into_changes(self) -> Vec<Change> {
        let paired = self.versions.into_iter().flat_map(|(table, versions)| versions.pair(&table));
        paired.chain(self.unlisted).collect()
    }
}

/// The versions of one table's rows that went and came.
#[derive(Default)]
struct Versions {
    key: Vec<String>,
    old: Vec<Cells>,
    new: Vec<Cells>,
    /// How many updates Postgres counted.
    updates: u64,
}

impl Versions {
    /// An old and a new version are one update if they share a key, or else if they are most alike.
    fn pair(self, table: &str) -> Vec<Change> {
        let Self { key, old, new, mut updates } = self;
        let key_of = |row: &Cells| -> Vec<String> {
            key.iter().filter_map(|name| Some(row.get(name)?.json().to_owned())).collect()
        };
        let mut by_key: HashMap<_, _> = old.iter().map(key_of).zip(0..).collect();
        let mut old: Vec<_> = old.into_iter().map(Some).collect();
        let mut pairs: Vec<_> = (new.into_iter())
            .map(|row| {
                let same = by_key.remove(&key_of(&row)).filter(|_| !key.is_empty());
                (same.and_then(|at: usize| old[at].take()), Some(row))
            })
            .collect();
        updates = updates.saturating_sub(pairs.iter().filter(|it| it.0.is_some()).count() as u64);

        let mut old: VecDeque<_> = old.into_iter().flatten().collect();
        let unpaired = pairs.iter_mut().filter(|(before, _)| before.is_none());
        for ((before, after), _) in unpaired.zip(0..updates) {
            let unlike = |row: &Cells| {
                after.iter().flatten().filter(|(name, cell)| row.get(*name) != Some(cell)).count()
            };
            let closest = (0..old.len().min(NEIGHBOURS)).min_by_key(|&at| unlike(&old[at]));
            *before = closest.and_then(|at| old.remove(at));
        }
        pairs.extend(old.into_iter().map(|row| (Some(row), None)));

        let change = |(before, after): (Option<Cells>, Option<Cells>)| {
            let action = match (&before, &after) {
                (None, _) => Action::Insert,
                (_, None) => Action::Delete,
                _ => Action::Update,
            };
            Change { action, table: table.to_owned(), key: key.clone(), before, after }
        };
        pairs.into_iter().map(change).collect()
    }
}
