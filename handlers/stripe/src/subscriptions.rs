//! One row for each subscription, holding its latest state whatever order the events came in.

use hookmoor_sdk::{Event, Failure, Json, Transaction, http, unix_time};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Snapshot, api};

/// `deleted` comes first so that nothing revives a deleted subscription. Stripe's clock has whole
/// seconds, so the last two break ties, the same way in either order of arrival.
const VERSION: &[&str] = &["deleted", "event_timestamp", "event_rank", "event_id"];

/// Above every event's rank.
const FETCHED: i16 = 5;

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

/// Which event a row comes from.
struct Version {
    deleted: bool,
    created: u64,
    rank: i16,
    event_id: String,
}

pub fn changed(event: &Event, tx: &Transaction) -> Result<(), Failure> {
    let Snapshot { created, data } = event.payload.parse::<Snapshot<Subscription>>()?;
    let version = Version {
        deleted: event.kind == "customer.subscription.deleted",
        created,
        rank: rank(&event.kind, &data.object.status),
        event_id: event.id.clone(),
    };
    if let Some(api) = api::address()?
        && let Some(event_id) = tie(tx, &data.object.id, &version)?
    {
        let url = format!("{api}/v1/subscriptions/{}", http::escape(&data.object.id));
        write(
            tx,
            &api::fetch(&url, event)?.json()?,
            &Version { rank: FETCHED, event_id, ..version },
        );
    } else {
        write(tx, &data.object, &version);
    }
    Ok(())
}

/// If the row comes from another event of the same second, the greater of their ids. A deletion is
/// final, so it ties with nothing.
fn tie(tx: &Transaction, subscription: &str, version: &Version) -> Result<Option<String>, Failure> {
    let sql = "SELECT greatest(event_id, $3) AS id FROM subscriptions
               WHERE id = $1 AND event_timestamp = $2 AND event_id <> $3 AND NOT deleted AND NOT $4";
    let rows = tx.query(
        sql,
        (subscription, unix_time(version.created), &version.event_id, version.deleted),
    )?;
    rows.first().map(|row| row.get("id")).transpose()
}

fn write(tx: &Transaction, subscription: &Subscription, version: &Version) {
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
        .set("deleted", version.deleted)
        .set("event_timestamp", unix_time(version.created))
        .set("event_rank", version.rank)
        .set("event_id", &version.event_id)
        .replace_unless_older(VERSION);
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
