//! `status`.

use bytesize::ByteSize;

use super::output::{Output, ago, json_lines, table};
use crate::admin::Client;
use crate::admin::api::{DatabaseStatus, HandlerStatus, SecretStatus, Status};
use crate::event::Moment;

pub async fn run(client: &Client, output: Output) -> anyhow::Result<()> {
    let status: Status = client.get("status", &()).await?;
    if output.json {
        return json_lines([status]);
    }
    let Status { events, pending, dead, quarantined, .. } = status;
    let row = |label: &str, text: String| vec![label.to_owned(), text];
    let intake = status
        .intake_problem
        .map_or("accepting".to_owned(), |problem| format!("answering 503: {problem}"));
    let disk = status
        .disk_free_bytes
        .map(|free| format!(", {} of disk free", ByteSize(free)))
        .unwrap_or_default();
    let mut rows = vec![
        row("intake", format!("{intake}, on {}{disk}", client.addresses.intake)),
        row("events", format!("{events} stored, {quarantined} quarantined")),
        row("deliveries", format!("{pending} pending, {dead} dead")),
    ];
    rows.extend(status.databases.iter().map(|it| row("database", database(it))));
    for source in &status.sources {
        rows.push(row("source", format!("{} ({})", source.name, source.provider)));
        rows.extend(source.secrets.iter().map(|it| row("", secret(it))));
    }
    for it in &status.handlers {
        rows.push(row("handler", handler(it)));
        rows.extend(it.waiting_for.iter().map(|cause| row("", format!("  waiting for {cause}"))));
        rows.extend(
            it.refused
                .iter()
                .map(|reason| row("", format!("  its last change was refused: {reason}"))),
        );
    }
    table(rows)
}

fn database(DatabaseStatus { name, up, down_since, reason }: &DatabaseStatus) -> String {
    match down_since.zip(reason.as_ref()) {
        Some((since, reason)) => format!("{name}: went down {}: {reason}", ago(since)),
        None => format!("{name}: {}", if *up { "up" } else { "connecting" }),
    }
}

fn secret(SecretStatus { fingerprint, expires, last_matched }: &SecretStatus) -> String {
    let matched = last_matched.map_or("has not matched since the start".to_owned(), |at| {
        format!("last matched {}", ago(at))
    });
    let expiry = expires
        .map(|at| format!(", {} {at}", if at > Moment::now() { "expires" } else { "expired" }));
    format!("  secret {fingerprint} {matched}{}", expiry.unwrap_or_default())
}

fn handler(
    HandlerStatus { name, version, pending, dead, oldest_pending, .. }: &HandlerStatus,
) -> String {
    let oldest =
        oldest_pending.map(|at| format!(" (the oldest from {})", ago(at))).unwrap_or_default();
    let version =
        version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    format!("{name}: {pending} pending{oldest}, {dead} dead{version}")
}
