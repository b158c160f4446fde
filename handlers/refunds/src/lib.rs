use hookmoor_sdk::{Event, Failure, Transaction, handler};

#[derive(serde::Deserialize)]
struct Refund {
    order: String,
    cents: i64,
}

#[handler]
fn record_refund(event: Event<Refund>, tx: &Transaction) -> Result<(), Failure> {
    let Refund { order, cents } = event.payload;
    let sql = "UPDATE orders SET refunded = refunded + $2 WHERE id = $1";
    match tx.execute(sql, (&order, cents))? {
        0 => Err(Failure::retry(format!("order {order} has not arrived yet"))),
        _ => Ok(()),
    }
}
