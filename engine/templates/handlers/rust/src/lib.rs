// This sends `println!` and its kin to the engine's log, from anywhere in the crate.
#[macro_use]
extern crate hookmoor_sdk;

use hookmoor_sdk::{Event, Failure, Transaction};

/// For a typed payload, take an `Event<T>` of any `T` that derives `serde::Deserialize`.
#[handler]
fn handle(event: Event, _tx: &Transaction) -> Result<(), Failure> {
    println!("got {}", event.kind);
    // _tx.upsert("events").key("id", &event.id).set("type", &event.kind).replace();
    Ok(())
}

#[cfg(test)]
mod tests {
    use hookmoor_sdk::Outcome;
    use hookmoor_sdk::testing::Fake;

    #[test]
    fn a_payment_is_done() {
        let mut fake = Fake::default();
        let outcome = fake.run(super::handle, include_str!("../fixtures/payment.json"));
        assert_eq!(outcome, Ok(Outcome::Done));
        assert_eq!(fake.lines, ["got payment_intent.succeeded"]);
        assert_eq!(fake.upserts, []);
    }
}
