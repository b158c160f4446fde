//! Stripe's API, for what events cannot tell.

use std::sync::OnceLock;

use hookmoor_sdk::{Event, Failure, http};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    api: Option<String>,
}

/// Whose object an event is about, and in which shape.
#[derive(Deserialize)]
struct Envelope {
    account: Option<String>,
    api_version: Option<String>,
}

/// The API's address, if the handler has been given a key for it.
pub fn address() -> Result<Option<&'static str>, Failure> {
    static ADDRESS: OnceLock<Option<String>> = OnceLock::new();
    if let Some(address) = ADDRESS.get() {
        return Ok(address.as_deref());
    }
    let Settings { api } = hookmoor_sdk::settings()?;
    let address = api.as_deref().unwrap_or("https://api.stripe.com").trim_end_matches('/');
    let has_key = http::credentials(address).is_some_and(|kinds| !kinds.is_empty());
    if api.is_some() && !has_key {
        return Err(Failure::reject(
            "`settings.api` names a host with no key; give it a `bearer` in the handler's `credentials`",
        ));
    }
    Ok(ADDRESS.get_or_init(|| has_key.then(|| address.to_owned())).as_deref())
}

/// Gets a URL as the event's account and API version would see it.
pub fn fetch(url: &str, event: &Event) -> Result<http::Response, Failure> {
    let Envelope { account, api_version } = event.payload.parse()?;
    let mut request = http::get(url);
    for (name, value) in [("stripe-account", account), ("stripe-version", api_version)] {
        if let Some(value) = value {
            request = request.header(name, value);
        }
    }
    request.send()
}
