//! `show`: one event's story.

use std::io::{self, Write};

use anyhow::{Context, bail, ensure};

use super::args::Show;
use super::output::{Output, count, json_lines, table, word};
use super::status::gap;
use crate::admin::Client;
use crate::admin::api::{Answer, Delivery, Event, EventId, Fate, Rejection, Standing};

pub async fn run(
    client: &Client,
    Show { id, source, raw, clash }: Show,
    output: Output,
) -> anyhow::Result<()> {
    let answer: Answer = client.get("answer", &EventId { id }).await?;
    if answer.events.is_empty() {
        if output.json && !raw {
            json_lines([&answer])?;
        }
        bail!(absence(&answer));
    }
    let Answer { mut events, refusals, .. } = answer;
    let sources = events.iter().map(|event| &*event.source).collect::<Vec<_>>().join("`, `");
    events.retain(|event| source.as_ref().is_none_or(|source| **source == *event.source));
    match &events[..] {
        [] => bail!("that source has no such event, but `{sources}` has"),
        [event, others @ ..] if raw => {
            if others.iter().any(|other| other.source != event.source) {
                bail!("`{sources}` each have this id; choose one with `--source`");
            }
            ensure!(event.gone_at.is_none(), "{}", event.summary);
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
        _ => table(events.iter().map(|it| story(it, &refusals)).collect::<Vec<_>>().join(&vec![])),
    }
}

fn absence(answer: &Answer) -> String {
    const GAPS: usize = 3;
    let mut lines = vec![format!("{}: {}", word(answer.answer).replace('_', " "), answer.summary)];
    if answer.answer == Fate::NoRecord {
        let gaps = answer.not_listening.iter().take(GAPS);
        lines.extend(gaps.map(|it| format!("the engine was not listening {}", gap(it))));
        lines.push("if the provider says that it was sent, see `hookmoor rejections`".to_owned());
    }
    lines.push("to get it now, have the provider resend it, or run `hookmoor sweep`".to_owned());
    lines.join("\n")
}

fn story(event: &Event, refusals: &[Rejection]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |label: &str, text: String| rows.push(vec![label.to_owned(), text]);
    add("answer", format!("{}: {}", word(event.answer), event.summary));
    add("event", event.id.clone());
    add("source", event.source.to_string());
    add("type", event.kind.clone());
    add("state", word(event.state));
    if let Some(key) = &event.ordering_key {
        add("ordering key", key.clone());
    }
    let refusals: Vec<_> =
        refusals.iter().filter(|it| it.source.as_ref() == Some(&event.source)).collect();
    if let Some(Rejection { at, status, reason, .. }) = refusals.first() {
        let requests = count(refusals.len() as u64, "request", "requests");
        add("refused", format!("{requests} that claimed this id, last at {at}: {status} {reason}"));
    }
    let how = if event.swept { ", by a sweep, since no webhook had brought it" } else { "" };
    add("received", format!("{}{how}", event.received_at));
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
    lines.extend(
        delivery.cause.iter().map(|id| format!("others like it: `hookmoor dead --cause {id}`")),
    );
    lines.extend(delivery.waiting_for.iter().map(|cause| format!("waiting for {cause}")));
    lines.extend(delivery.next_attempt_at.map(|due| format!("next attempt at {due}")));
    lines
}
