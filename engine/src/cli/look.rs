//! `events`, `dead` and `rejections`.

use serde::Serialize;

use super::args;
use super::output::{Output, word};
use crate::admin::Client;
use crate::admin::api::{Event, EventQuery, Rejection, Standing};
use crate::event::{Moment, Name};
use crate::text::clip;

const PAGE: usize = 1_000;

pub async fn events(client: &Client, args: args::Events, output: Output) -> anyhow::Result<()> {
    let args::Events { source, kind, handler, state, field, limit } = args;
    let row = |event: &Event| {
        [
            event.received_at.to_string(),
            event.source.to_string(),
            event.id.clone(),
            event.kind.clone(),
            word(event.state),
        ]
    };
    let show = |page: Vec<Event>| {
        output.list(&page, ["RECEIVED", "SOURCE", "ID", "TYPE", "STATE"], row, "no events")
    };
    in_pages(
        client,
        EventQuery { source, kind, handler, state, field, ..EventQuery::default() },
        limit,
        show,
    )
    .await
}

#[derive(Serialize)]
struct Dead {
    source: Name,
    id: String,
    #[serde(rename = "type")]
    kind: String,
    handler: Name,
    attempts: u32,
    died_at: Moment,
    reason: String,
}

pub async fn dead(
    client: &Client,
    handler: Option<String>,
    limit: usize,
    output: Output,
) -> anyhow::Result<()> {
    let of_event = |event: &Event| -> Vec<Dead> {
        let deliveries = event.deliveries.iter().filter(|delivery| {
            delivery.state == Standing::Dead
                && handler.as_ref().is_none_or(|handler| **handler == *delivery.handler)
        });
        let with_last_attempt =
            deliveries.filter_map(|delivery| Some((delivery, delivery.attempts.last()?)));
        let dead = with_last_attempt.map(|(delivery, last)| Dead {
            source: event.source.clone(),
            id: event.id.clone(),
            kind: event.kind.clone(),
            handler: delivery.handler.clone(),
            attempts: last.number,
            died_at: last.at,
            reason: last.detail.clone(),
        });
        dead.collect()
    };
    let row = |dead: &Dead| {
        let Dead { died_at, handler, id, attempts, reason, .. } = dead;
        [
            died_at.to_string(),
            handler.to_string(),
            id.clone(),
            attempts.to_string(),
            clip(reason, 160).into_owned(),
        ]
    };
    let show = |page: Vec<Event>| {
        let dead: Vec<_> = page.iter().flat_map(of_event).collect();
        output.list(&dead, ["DIED", "HANDLER", "ID", "ATTEMPTS", "REASON"], row, "no dead letters")
    };
    let query = EventQuery {
        handler: handler.clone(),
        state: Some(Standing::Dead),
        ..EventQuery::default()
    };
    in_pages(client, query, limit, show).await
}

pub async fn rejections(
    client: &Client,
    source: Option<String>,
    limit: usize,
    output: Output,
) -> anyhow::Result<()> {
    let mut rejections: Vec<Rejection> = client.get("rejections", &()).await?;
    rejections
        .retain(|rejection| source.is_none() || source.as_deref() == rejection.source.as_deref());
    rejections.truncate(limit);
    let row = |rejection: &Rejection| {
        let Rejection { at, source, status, reason, detail, peer, path, .. } = rejection;
        let to = source.as_deref().or(path.as_deref()).unwrap_or_default().to_owned();
        let from = peer.map(|peer| peer.to_string()).unwrap_or_default();
        [at.to_string(), to, from, format!("{status} {reason}"), detail.clone()]
    };
    output.list(
        &rejections,
        ["AT", "TO", "FROM", "ANSWER", "WHY"],
        row,
        "no request has been refused since the engine started",
    )
}

/// Shows the first page even if it is empty.
async fn in_pages(
    client: &Client,
    mut query: EventQuery,
    mut left: usize,
    show: impl Fn(Vec<Event>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    loop {
        query.limit = Some(left.min(PAGE));
        let page: Vec<Event> = client.get("events", &query).await?;
        let (first, more) = (query.before.is_none(), page.len() == PAGE && left > PAGE);
        (query.before, left) = (page.last().map(|event| event.seq), left - page.len());
        if first || !page.is_empty() {
            show(page)?;
        }
        if !more {
            return Ok(());
        }
    }
}
