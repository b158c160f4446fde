//! `builtin:stripe`: payments, failed payments and subscriptions, into the tables of `schema.sql`.

mod api;
mod payments;
mod subscriptions;

use hookmoor_sdk::{Event, Failure, Outcome, Transaction, handler};
use serde::Deserialize;

#[derive(Deserialize)]
struct Snapshot<T> {
    created: u64,
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    object: T,
}

fn check() -> Result<(), Failure> {
    api::address().map(drop)
}

#[handler(check = check)]
fn stripe(event: Event, tx: &Transaction) -> Result<Outcome, Failure> {
    match event.kind.as_str() {
        "payment_intent.succeeded" => payments::succeeded(&event, tx)?,
        "payment_intent.payment_failed" => payments::failed(&event, tx)?,
        kind if kind.starts_with("customer.subscription.") => subscriptions::changed(&event, tx)?,
        kind => return Ok(Outcome::skip(format!("no table holds `{kind}` events"))),
    }
    Ok(Outcome::Done)
}
