//! Events for the guest in `tests/guest`, which does what each one says.

use serde_json::{Value, json};

use super::Webhook;

/// The handler `guest`, on the source `stripe`. It gives up after three quick attempts.
pub const GUEST: &str = r#"
    [handlers.guest]
    source = "stripe"
    events = ["*"]
    module = "guest.wasm"
    retry = { attempts = 3, first = "10ms" }
"#;

pub fn event(id: &str, steps: &[Value]) -> Webhook {
    Webhook::stripe(json!({ "id": id, "type": "test", "steps": steps }).to_string())
}

/// An event that adds its id to `effects`.
pub fn plain(id: &str) -> Webhook {
    event(id, &[queue_effect()])
}

/// Adds a row to `effects` through `upsert`, noting the module's version.
pub fn queue_effect() -> Value {
    upsert("effects", &json!([]), &json!([["id", "id"], ["note", "version"]]), &json!("keep"))
}

/// Adds a row to `effects` through `execute`.
pub fn execute_effect() -> Value {
    json!({ "execute": ["INSERT INTO effects VALUES ($1, $2)", ["id", "version"]] })
}

pub fn execute(sql: &str) -> Value {
    json!({ "execute": [sql, []] })
}

pub fn upsert(table: &str, key: &Value, values: &Value, conflict: &Value) -> Value {
    json!({ "upsert": { "table": table, "key": key, "values": values, "conflict": conflict } })
}

/// `count` ids, in the order that they sort in.
pub fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("evt_{number:05}")).collect()
}
