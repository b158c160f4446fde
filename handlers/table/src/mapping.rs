//! The settings, checked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::column::{Column, Origin};
use crate::pointers::Pointers;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    table: String,
    key: Value,
    #[serde(default)]
    columns: BTreeMap<String, Value>,
    version: Option<Value>,
}

pub struct Mapping {
    pub table: String,
    pub columns: Vec<Column>,
    /// Each has its column's place.
    pub pointers: Pointers,
    pub version: Vec<String>,
}

impl Mapping {
    pub fn new(Settings { table, key, columns, version }: Settings) -> Result<Self, String> {
        if table.split('.').any(|part| part.trim().is_empty()) {
            return Err("write `table` like \"customers\" or \"billing.customers\"".into());
        }
        let key = key.as_object().filter(|key| !key.is_empty()).ok_or(
            "`key` maps the columns of the table's primary key; write it like { id = \"/data/object/id\" }",
        )?;
        if let Some(name) = key.keys().find(|&name| columns.contains_key(name)) {
            return Err(format!("`{name}` is in both `key` and `columns`; leave it in `key`"));
        }
        let keys = key.iter().map(|(name, spec)| Column::new(name, spec, true));
        let others = columns.iter().map(|(name, spec)| Column::new(name, spec, false));
        let columns: Vec<Column> = keys.chain(others).collect::<Result<_, _>>()?;

        let mut pointers = Pointers::default();
        for (place, column) in columns.iter().enumerate() {
            if let Origin::Pointer(pointer) = &column.origin {
                pointers.add(pointer, place);
            }
        }
        Ok(Self { table, version: guard(version, &columns)?, columns, pointers })
    }
}

/// Webhooks arrive in any order, so a row that several events write must say which is newer.
fn guard(version: Option<Value>, columns: &[Column]) -> Result<Vec<String>, String> {
    let written_once = columns.iter().all(|column| column.is_key)
        || columns.iter().any(|column| column.is_key && column.origin == Origin::Id);
    let names = match version {
        Some(Value::String(name)) => vec![name],
        Some(names) => serde_json::from_value(names)
            .map_err(|_| "`version` is a column's name, or a list of them".to_owned())?,
        None if written_once => Vec::new(),
        None => {
            return Err("without a `version`, an old event would overwrite a newer one; name the column that \
                        tells them apart, as in `version = \"changed_at\"`, or write `version = []` to let the last to arrive win"
                .into());
        }
    };
    let is_column =
        |name: &String| columns.iter().any(|column| !column.is_key && column.name == *name);
    match names.iter().find(|name| !is_column(name)) {
        Some(name) => {
            Err(format!("the `version` column `{name}` is not among `columns`; add it there"))
        }
        None => Ok(names),
    }
}
