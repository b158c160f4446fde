//! Keeps each customer's Stripe entitlements. An event lists at most ten, so the rest are fetched.

use hookmoor_sdk::{Event, Failure, Transaction, handler, http};
use serde::Deserialize;

#[derive(Deserialize)]
struct Settings {
    api: String,
}

#[derive(Deserialize)]
struct Updated {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: Summary,
}

#[derive(Deserialize)]
struct Summary {
    customer: String,
    entitlements: Page,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Entitlement>,
    has_more: bool,
}

#[derive(Deserialize)]
struct Entitlement {
    id: String,
    lookup_key: String,
}

#[handler]
fn keep_entitlements(event: Event<Updated>, tx: &Transaction) -> Result<(), Failure> {
    let Settings { api } = hookmoor_sdk::settings()?;
    let Summary { customer, entitlements: mut list } = event.payload.data.object;
    // Calls come first, so that no row is locked while they wait.
    while list.has_more {
        let end =
            list.data.last().ok_or_else(|| Failure::retry("an empty list claims to have more"))?;
        let (customer, after) = (http::escape(&customer), http::escape(&end.id));
        let url = format!(
            "{api}/v1/entitlements/active_entitlements?customer={customer}&starting_after={after}"
        );
        let page: Page = http::get(&url).send()?.json()?;
        list.has_more = page.has_more;
        list.data.extend(page.data);
    }

    tx.execute("DELETE FROM entitlements WHERE customer = $1", (&customer,))?;
    for Entitlement { lookup_key, .. } in list.data {
        tx.upsert("entitlements").key("customer", &customer).key("feature", lookup_key).keep();
    }
    Ok(())
}
