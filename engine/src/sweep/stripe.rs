//! Stripe's event lists, which come newest first and hold each event whole.

use std::collections::HashSet;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Api, query_of};
use super::haul::Haul;
use crate::providers::text_at;

/// The v2 API needs one, and this one can list by time.
const V2_VERSION: &str = "2025-09-30.clover";
/// How often to ask for a page that leads nowhere new.
const MOST_REPEATS: usize = 3;

#[derive(Deserialize)]
struct Page {
    data: Vec<Box<RawValue>>,
    #[serde(default)]
    has_more: bool,
    next_page_url: Option<String>,
}

/// Lists the key's own account, or a connected one.
pub async fn list(
    api: &Api<'_>,
    account: Option<&str>,
    thin: bool,
    haul: &mut Haul<'_>,
) -> anyhow::Result<()> {
    let (path, header) = if thin {
        ("v2/core/events", Some(("stripe-version", V2_VERSION)))
    } else {
        ("v1/events", account.map(|account| ("stripe-account", account)))
    };
    let [from, until] = [haul.report.from, haul.report.until].map(|moment| {
        if thin { moment.to_string() } else { (moment.millis() / 1_000).to_string() }
    });
    let query_after = |last: Option<String>| {
        let window = [("limit", "100"), ("created[gte]", &from), ("created[lte]", &until)];
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(window)
            .extend_pairs(last.map(|id| ("starting_after", id)))
            .finish()
    };

    let (mut query, mut asked, mut repeats) = (query_after(None), HashSet::new(), 0);
    loop {
        repeats = if asked.insert(query.clone()) { 0 } else { repeats + 1 };
        ensure!(repeats < MOST_REPEATS, "Stripe says that it has more events, but lists none");
        let answer = api.get(path, &query, header.as_slice()).await?;
        let page: Page =
            answer.context("Stripe has no event list there; check `api_url`")?.json()?;
        for event in &page.data {
            haul.offer(Vec::new(), event.get()).await?;
        }
        let last = page.data.last().and_then(|event| text_at(event.get(), "/id"));
        match page.next_page_url {
            Some(next) => query = query_of(&next),
            None if !page.has_more => return Ok(()),
            None if last.is_some() => query = query_after(last),
            None => {}
        }
    }
}
