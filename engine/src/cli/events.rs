//! `events`: a search, printed as it is found.

use std::io::{self, Write};

use reqwest::Method;

use super::args;
use super::output::{Output, json_lines, word};
use crate::admin::Client;
use crate::admin::api::{Event, EventQuery, Found};
use crate::text::printable;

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
    let mut columns = Columns::new(["RECEIVED", "SOURCE", "ID", "TYPE", "STATE"]);
    let show = |events: Vec<Event>| {
        if output.json { json_lines(events) } else { columns.print(events.into_iter().map(row)) }
    };
    search(client, route, &query, output, show).await?;
    if columns.head.is_some() { output.note("no events") } else { Ok(()) }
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

/// A table whose rows come a few at a time. Its columns only ever widen.
struct Columns<const N: usize> {
    /// Until it has been printed.
    head: Option<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Columns<N> {
    fn new(head: [&str; N]) -> Self {
        Self { head: Some(head.map(str::to_owned)), widths: [0; N] }
    }

    fn print(&mut self, rows: impl ExactSizeIterator<Item = [String; N]>) -> anyhow::Result<()> {
        let head = self.head.take_if(|_| rows.len() > 0);
        let escaped = |row: [String; N]| row.map(|cell| printable(&cell).into_owned());
        let rows: Vec<_> = head.into_iter().chain(rows).map(escaped).collect();
        for row in &rows {
            self.widths = std::array::from_fn(|at| self.widths[at].max(row[at].chars().count()));
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        for row in rows {
            let cells = row.iter().zip(self.widths).map(|(cell, width)| format!("{cell:width$}"));
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(out.flush()?)
    }
}
