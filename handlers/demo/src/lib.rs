//! The faulty handler that `hookmoor demo` replaces: it forgets that guests can pay too.

use hookmoor_sdk::{Event, Failure, Transaction, handler, unix_time};
use serde_json::Value;

#[handler]
fn payment(event: Event<Value>, tx: &Transaction) -> Result<(), Failure> {
    let intent = &event.payload["data"]["object"];
    let Some(customer) = intent["customer"].as_str() else {
        return Err(Failure::reject("the payment has no customer"));
    };
    tx.upsert("payment_events")
        .key("event_id", &event.id)
        .set("payment_intent_id", intent["id"].as_str())
        .set("amount_cents", intent["amount"].as_i64())
        .set("currency", intent["currency"].as_str())
        .set("customer_id", customer)
        .set("metadata", &intent["metadata"])
        .set("event_timestamp", event.payload["created"].as_u64().map(unix_time))
        .keep();
    Ok(())
}
