//! Order, rates, replays, rollbacks and outside calls.

mod calls;
mod forward;
mod order;
mod replay;
mod results;
mod session;
mod stripe;
mod table;
mod versions;

use serde_json::{Value, json};

use crate::harness::script::GUEST;
use crate::harness::*;

/// An event for the guest, about the object `key`.
fn keyed(id: &str, key: &str, steps: &[Value]) -> Webhook {
    let event =
        json!({ "id": id, "type": "test", "data": { "object": { "id": key } }, "steps": steps });
    Webhook::stripe(event.to_string())
}

/// The guest's config, with more keys.
fn guest_with(keys: &str) -> String {
    format!("{GUEST}\n{keys}")
}

/// As [`guest_with`], but its retries wait for `hookmoor retry` or for ever.
fn patient_guest_with(keys: &str) -> String {
    guest_with(keys).replace(r#"attempts = 3, first = "10ms""#, r#"attempts = 3, first = "1h""#)
}

impl Engine {
    #[track_caller]
    fn until_state(&self, id: &str, state: &str) {
        until(&format!("{id} to be {state}"), || self.show(id)["state"] == state);
    }

    #[track_caller]
    fn last_reason(&self, id: &str) -> String {
        self.attempts(id).last().unwrap()["detail"].as_str().unwrap().to_owned()
    }
}
