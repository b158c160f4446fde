//! `show`: one event's story.

use std::io::{self, Write};

use anyhow::{Context, bail};

use super::args::Show;
use super::output::{Output, count, json_lines, table, word};
use crate::admin::Client;
use crate::admin::api::{Delivery, Event, EventId, Standing};

pub async fn run(
    client: &Client,
    Show { id, source, raw, clash }: Show,
    output: Output,
) -> anyhow::Result<()> {
    let mut events: Vec<Event> = client.get("event", &EventId { id }).await?;
    let sources = events.iter().map(|event| &*event.source).collect::<Vec<_>>().join("`, `");
    events.retain(|event| source.as_ref().is_none_or(|source| **source == *event.source));
    match &events[..] {
        [] => bail!("that source has no such event, but `{sources}` has"),
        [event, others @ ..] if raw => {
            if others.iter().any(|other| other.source != event.source) {
                bail!("`{sources}` each have this id; choose one with `--source`");
            }
            let request = match clash {
                None => event.request,
                Some(number) => {
                    event
                        .clashes
                        .get(number.get() - 1)
                        .context("the event has no such clash")?
                        .request
                }
            };
            let body = client.get_bytes(&format!("requests/{request}/body")).await?;
            let mut out = io::stdout().lock();
            Ok(out.write_all(&body).and_then(|()| out.flush())?)
        }
        _ if output.json => json_lines(&events),
        _ => table(events.iter().map(story).collect::<Vec<_>>().join(&vec![])),
    }
}

fn story(event: &Event) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |label: &str, text: String| rows.push(vec![label.to_owned(), text]);
    add("event", event.id.clone());
    add("source", event.source.to_string());
    add("type", event.kind.clone());
    add(
        "state",
        match (&event.reason, event.state) {
            (Some(reason), state) => format!("{}: {reason}", word(state)),
            (None, Standing::Unrouted) => {
                "unrouted: no handler wanted this type when it arrived".to_owned()
            }
            (None, state) => word(state),
        },
    );
    add("received", event.received_at.to_string());
    if let Some(last) = event.last_duplicate_at {
        let note = if event.state == Standing::Dead {
            "; a resend does not revive a dead delivery, `hookmoor retry` does"
        } else {
            ""
        };
        add(
            "resent",
            format!("{}, last at {last}{note}", count(event.duplicates.into(), "time", "times")),
        );
    }
    for (number, clash) in (1..).zip(&event.clashes) {
        add(
            "clash",
            format!(
                "a copy with other content came at {}; see it with `--raw --clash {number}`",
                clash.received_at
            ),
        );
    }
    for delivery in &event.deliveries {
        add("handler", format!("{}: {}", delivery.handler, word(delivery.state)));
        for line in timeline(delivery) {
            add("", format!("  {line}"));
        }
    }
    rows
}

fn timeline(delivery: &Delivery) -> Vec<String> {
    let mut lines = Vec::new();
    for attempt in &delivery.attempts {
        let outcome = word(attempt.outcome).replace('_', " ");
        lines.push(format!(
            "attempt {} at {}, version {}: {outcome}",
            attempt.number, attempt.at, attempt.version
        ));
        lines.extend(attempt.detail.lines().map(|line| format!("  {line}")));
    }
    lines.extend(delivery.waiting_for.iter().map(|cause| format!("waiting for {cause}")));
    lines.extend(delivery.next_attempt_at.map(|due| format!("next attempt at {due}")));
    lines
}
