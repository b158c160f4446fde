//! One row for each subscription, holding its latest state whatever order the events came in.

use hookmoor_sdk::{Event, Failure, Json, Transaction, unix_time};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Snapshot;

/// `deleted` comes first so that nothing revives a deleted subscription. Stripe's clock has whole
/// seconds, so the last two break ties, the same way in either order of arrival.
const VERSION: &[&str] = &["deleted", "event_timestamp", "event_rank", "event_id"];

#[derive(Deserialize)]
struct Subscription<'a> {
    id: String,
    customer: Option<String>,
    status: String,
    #[serde(default)]
    cancel_at_period_end: bool,
    /// On the items instead, from API version 2025-03-31.
    current_period_end: Option<u64>,
    #[serde(default)]
    items: Items,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
struct Items {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    price: Option<Price>,
    current_period_end: Option<u64>,
}

#[derive(Deserialize)]
struct Price {
    id: String,
}

pub fn changed(event: &Event, tx: &Transaction) -> Result<(), Failure> {
    let snapshot: Snapshot<Subscription> = event.payload.parse()?;
    let subscription = snapshot.data.object;
    let items = &subscription.items.data;
    let price = items.first().and_then(|item| item.price.as_ref());
    let period_end = (subscription.current_period_end)
        .or_else(|| items.iter().filter_map(|item| item.current_period_end).min());

    tx.upsert("subscriptions")
        .key("id", &subscription.id)
        .set("customer_id", &subscription.customer)
        .set("status", &subscription.status)
        .set("price_id", price.map(|price| &price.id))
        .set("current_period_end", period_end.map(unix_time))
        .set("cancel_at_period_end", subscription.cancel_at_period_end)
        .set("metadata", Json(subscription.metadata.map_or("{}", RawValue::get)))
        .set("deleted", event.kind == "customer.subscription.deleted")
        .set("event_timestamp", unix_time(snapshot.created))
        .set("event_rank", rank(&event.kind, &subscription.status))
        .set("event_id", &event.id)
        .replace_unless_older(VERSION);
    Ok(())
}

/// Which of two events from one second is likely the later one.
fn rank(kind: &str, status: &str) -> i16 {
    match (kind, status) {
        ("customer.subscription.created", _) => 0,
        // No subscription returns to `incomplete`, and none leaves the last two.
        (_, "incomplete") => 1,
        (_, "canceled" | "incomplete_expired") => 4,
        // A notice changes nothing, so a change beside it is the news.
        ("customer.subscription.trial_will_end", _) => 2,
        _ => 3,
    }
}
