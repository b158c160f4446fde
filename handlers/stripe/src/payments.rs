//! One row for each payment that succeeds or fails.

use hookmoor_sdk::{Event, Failure, Json, Transaction, Upsert, unix_time};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Snapshot;

#[derive(Deserialize)]
struct PaymentIntent<'a> {
    id: String,
    amount: i64,
    currency: String,
    customer: Option<String>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    last_payment_error: Option<PaymentError>,
}

#[derive(Deserialize)]
struct PaymentError {
    code: Option<String>,
    decline_code: Option<String>,
    message: Option<String>,
}

pub fn succeeded(event: &Event, tx: &Transaction) -> Result<(), Failure> {
    payment(tx.upsert("payment_events"), event, &event.payload.parse()?).keep();
    Ok(())
}

pub fn failed(event: &Event, tx: &Transaction) -> Result<(), Failure> {
    let snapshot: Snapshot<PaymentIntent> = event.payload.parse()?;
    let error = snapshot.data.object.last_payment_error.as_ref();
    payment(tx.upsert("payment_failures"), event, &snapshot)
        .set("failure_code", error.map(|error| &error.code))
        .set("decline_code", error.map(|error| &error.decline_code))
        .set("failure_message", error.map(|error| &error.message))
        .keep();
    Ok(())
}

fn payment<'a>(row: Upsert<'a>, event: &Event, snapshot: &Snapshot<PaymentIntent>) -> Upsert<'a> {
    let intent = &snapshot.data.object;
    row.key("event_id", &event.id)
        .set("payment_intent_id", &intent.id)
        .set("amount_cents", intent.amount)
        .set("currency", &intent.currency)
        .set("customer_id", &intent.customer)
        .set("metadata", Json(intent.metadata.map_or("{}", RawValue::get)))
        .set("event_timestamp", unix_time(snapshot.created))
}
