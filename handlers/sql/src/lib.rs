//! `builtin:sql`: one statement for each event. `$1` is its JSON, `$2` its id and `$3` its type.

use std::sync::OnceLock;

use hookmoor_sdk::{Event, Failure, Json, Transaction, handler};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    statement: String,
}

fn statement() -> Result<&'static str, Failure> {
    static STATEMENT: OnceLock<String> = OnceLock::new();
    if let Some(statement) = STATEMENT.get() {
        return Ok(statement);
    }
    let Settings { statement } = hookmoor_sdk::settings()?;
    if statement.trim().is_empty() {
        return Err(Failure::reject("`settings.statement` is empty; give it one SQL statement"));
    }
    Ok(STATEMENT.get_or_init(|| statement))
}

fn check() -> Result<(), Failure> {
    statement().map(drop)
}

#[handler(check = check)]
fn sql(event: Event, tx: &Transaction) -> Result<(), Failure> {
    tx.execute(statement()?, (event.payload.json().map(Json), &event.id, &event.kind))?;
    Ok(())
}
