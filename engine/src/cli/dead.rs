//! `dead`, `retry` and `dismiss`.

use anyhow::ensure;
use serde::Serialize;

use super::output::{Output, ago, count};
use super::{args, events};
use crate::admin::Client;
use crate::admin::api::{self, Cause, Event, EventQuery, Filters, Standing};
use crate::event::{Moment, Name, Rate};
use crate::text::clip;

const LONGEST_REASON: usize = 160;

#[derive(Serialize)]
struct Dead {
    source: Name,
    id: String,
    #[serde(rename = "type")]
    kind: String,
    handler: Name,
    attempts: u32,
    died_at: Moment,
    cause: Option<String>,
    reason: String,
}

/// The causes come last, where the eye is when the command ends.
pub async fn list(client: &Client, args: args::Dead, output: Output) -> anyhow::Result<()> {
    let args::Dead { mut filters, by_cause, limit } = args;
    ensure!(
        *filters.state.get_or_insert(Standing::Dead) == Standing::Dead,
        "`dead` takes no other state; use `hookmoor events --state`"
    );
    let query = EventQuery { filters, before: None, limit: Some(limit) };
    if !by_cause {
        let listed = latest(client, &query, output).await?;
        if output.json || listed == 0 {
            return Ok(());
        }
        output.note("")?;
    }

    let api::DeadLetters { causes, more } = client.get("dead", &query).await?;
    let row = |Cause { cause, handler, count, reason, first_at, .. }: &Cause| {
        [cause.clone(), count.to_string(), handler.to_string(), ago(*first_at), reason.clone()]
    };
    output.list(
        &causes,
        ["CAUSE", "DEAD", "HANDLER", "OLDEST", "REASON"],
        row,
        "no dead letters",
    )?;
    if more > 0 {
        output.note(format!("and {}", count(more as u64, "smaller cause", "smaller causes")))?;
    }
    causes.first().map_or(Ok(()), |Cause { cause, .. }| {
        output.note("")?;
        output.note(format!(
            "Once one is fixed, run `hookmoor retry --cause {cause}`, or else `dismiss` it."
        ))
    })
}

async fn latest(client: &Client, query: &EventQuery, output: Output) -> anyhow::Result<usize> {
    let mut dead = Vec::new();
    let gather = |found: Vec<Event>| {
        dead.extend(found.iter().flat_map(|event| dead_of(event, &query.filters)));
        Ok(())
    };
    events::search(client, "events/stream", query, output, gather).await?;
    let row = |Dead { died_at, handler, id, attempts, reason, .. }: &Dead| {
        let reason = clip(reason, LONGEST_REASON).into_owned();
        [died_at.to_string(), handler.to_string(), id.clone(), attempts.to_string(), reason]
    };
    output.list(&dead, ["DIED", "HANDLER", "ID", "ATTEMPTS", "REASON"], row, "no dead letters")?;
    Ok(dead.len())
}

fn dead_of(event: &Event, filters: &Filters) -> impl Iterator<Item = Dead> {
    let deliveries = event.deliveries.iter().filter(|delivery| {
        delivery.state == Standing::Dead
            && filters.handler.as_ref().is_none_or(|handler| **handler == *delivery.handler)
            && (filters.cause.is_none() || filters.cause == delivery.cause)
    });
    deliveries.map(|delivery| {
        let last = delivery.attempts.last();
        Dead {
            source: event.source.clone(),
            id: event.id.clone(),
            kind: event.kind.clone(),
            handler: delivery.handler.clone(),
            attempts: last.map_or(0, |last| last.number),
            died_at: last.map_or(event.received_at, |last| last.at),
            cause: delivery.cause.clone(),
            reason: last.map(|last| last.detail.clone()).unwrap_or_default(),
        }
    })
}

pub async fn retry(
    client: &Client,
    which: args::Mend,
    rate: Option<Rate>,
    output: Output,
) -> anyhow::Result<()> {
    let order = api::Mend { rate, ..order(which) };
    if order.all && !order.dry_run && output.would_ask() {
        let counted: api::Retried = client.post("retry", &dry(&order)).await?;
        confirm("Retry", counted.matched, output)?;
    }
    let done: api::Retried = client.post("retry", &order).await?;
    let pace = done.last_due_at.map(|at| format!("; the last is due at {at}")).unwrap_or_default();
    if order.dry_run {
        return output.say(&done, format!("would retry {}{pace}", letters(done.matched)));
    }
    output.say(&done, format!("queued {} again{pace}", letters(done.retried)))
}

pub async fn dismiss(client: &Client, which: args::Mend, output: Output) -> anyhow::Result<()> {
    let order = order(which);
    if order.all && !order.dry_run && output.would_ask() {
        let counted: api::Dismissed = client.post("dismiss", &dry(&order)).await?;
        confirm("Dismiss", counted.matched, output)?;
    }
    let done: api::Dismissed = client.post("dismiss", &order).await?;
    if order.dry_run {
        return output.say(&done, format!("would dismiss {}", letters(done.matched)));
    }
    output.say(&done, format!("dismissed {}", letters(done.dismissed)))
}

fn order(args::Mend { id, filters, dry_run, .. }: args::Mend) -> api::Mend {
    api::Mend { all: id.is_none(), id, filters, dry_run, rate: None }
}

fn dry(order: &api::Mend) -> api::Mend {
    api::Mend { dry_run: true, ..order.clone() }
}

fn confirm(verb: &str, matched: u64, output: Output) -> anyhow::Result<()> {
    if matched == 0 { Ok(()) } else { output.confirm(format!("{verb} {}?", letters(matched))) }
}

fn letters(number: u64) -> String {
    count(number, "dead delivery", "dead deliveries")
}
