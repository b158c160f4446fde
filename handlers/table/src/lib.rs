//! `builtin:table`: a row for each event, with the columns that the config maps from its JSON.

mod column;
mod mapping;
mod pointers;

use std::sync::OnceLock;

use hookmoor_sdk::{Event, Failure, Transaction, handler};

use mapping::Mapping;

fn mapping() -> Result<&'static Mapping, Failure> {
    static MAPPING: OnceLock<Mapping> = OnceLock::new();
    if let Some(mapping) = MAPPING.get() {
        return Ok(mapping);
    }
    let mapping = Mapping::new(hookmoor_sdk::settings()?).map_err(Failure::reject)?;
    Ok(MAPPING.get_or_init(|| mapping))
}

fn check() -> Result<(), Failure> {
    mapping().map(drop)
}

#[handler(check = check)]
fn table(event: Event, tx: &Transaction) -> Result<(), Failure> {
    let Mapping { table, columns, pointers, version } = mapping()?;
    let mut found = vec![None; columns.len()];
    if let Some(json) = event.payload.json() {
        pointers.find(json, &mut found)?;
    }
    let mut row = tx.upsert(table);
    for (column, found) in columns.iter().zip(found) {
        let value = column.value(&event, found).map_err(Failure::reject)?;
        row =
            if column.is_key { row.key(&column.name, value) } else { row.set(&column.name, value) };
    }
    row.replace_unless_older(&version.iter().map(String::as_str).collect::<Vec<_>>());
    Ok(())
}
