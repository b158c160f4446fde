//! `events`: a search, printed as it is found.

use reqwest::Method;

use super::args;
use super::output::{Output, Table, json_lines, word};
use crate::admin::Client;
use crate::admin::api::{Event, EventQuery, Found};

const LISTED: usize = 50;
const LISTED_BEFORE_FOLLOWING: usize = 10;

pub async fn run(
    client: &Client,
    args::Events { filters, limit, follow }: args::Events,
    output: Output,
) -> anyhow::Result<()> {
    let (route, usual) =
        if follow { ("events/follow", LISTED_BEFORE_FOLLOWING) } else { ("events/stream", LISTED) };
    let query = EventQuery { filters, before: None, limit: limit.or(Some(usual)) };
    let mut table = Table::new(&["RECEIVED", "SOURCE", "ID", "TYPE", "STATE"]);
    let show = |events: Vec<Event>| {
        if output.json { json_lines(events) } else { table.print(events.into_iter().map(row)) }
    };
    search(client, route, &query, output, show).await?;
    if table.is_empty() { output.note("no events") } else { Ok(()) }
}

/// Hands over events as they come. A search that reads bodies can take a while, so it draws a bar.
pub async fn search(
    client: &Client,
    route: &str,
    query: &EventQuery,
    output: Output,
    mut show: impl FnMut(Vec<Event>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut lines = client.lines(client.request(Method::GET, route).query(query)).await?;
    let reads_bodies = query.filters.containing.is_some() || query.filters.field.is_some();
    let mut bar = None;
    while let Some(Found { events, left, .. }) = lines.next().await? {
        if !reads_bodies || left == 0 {
            bar = None;
            show(events)?;
            continue;
        }
        let bar = bar.get_or_insert_with(|| output.progress("searching", left));
        bar.set_position(bar.length().unwrap_or(0).saturating_sub(left));
        if !events.is_empty() {
            bar.suspend(|| show(events))?;
        }
    }
    Ok(())
}

fn row(event: Event) -> [String; 5] {
    let mark = match event.gone_at {
        Some(_) => format!(" ({})", word(event.answer)),
        None if event.swept => " (swept)".to_owned(),
        None => String::new(),
    };
    let state = word(event.state) + &mark;
    [event.received_at.to_string(), event.source.to_string(), event.id, event.kind, state]
}
