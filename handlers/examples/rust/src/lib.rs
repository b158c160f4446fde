use hookmoor_sdk::{Event, Failure, Transaction, handler, unix_time};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Payment {
    created: u64,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: Intent,
}

#[derive(Deserialize)]
struct Intent {
    id: String,
    amount: i64,
    currency: String,
    customer: Option<String>,
    metadata: Box<RawValue>,
}

#[handler]
fn record_payment(event: Event<Payment>, tx: &Transaction) -> Result<(), Failure> {
    let intent = event.payload.data.object;
    if intent.amount < 0 {
        return Err(Failure::reject("the amount is negative"));
    }
    tx.upsert("payment_events")
        .key("event_id", event.id)
        .set("payment_intent_id", intent.id)
        .set("amount_cents", intent.amount)
        .set("currency", intent.currency)
        .set("customer_id", intent.customer)
        .set("metadata", intent.metadata)
        .set("event_timestamp", unix_time(event.payload.created))
        .keep();
    Ok(())
}

#[test]
fn a_payment_becomes_a_row() {
    let mut fake = hookmoor_sdk::testing::Fake::default();
    fake.run(record_payment, include_str!("../fixtures/payment.json")).unwrap();
    let (table, row) = &fake.upserts[0];
    assert_eq!(table, "payment_events");
    assert_eq!(row["amount_cents"], hookmoor_sdk::Value::Integer(4900));
}
