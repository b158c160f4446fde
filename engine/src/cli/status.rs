//! `status`.

use std::time::Duration;

use bytesize::ByteSize;

use super::output::{Output, ago, json_lines, table};
use crate::admin::Client;
use crate::admin::api::{
    DatabaseStatus, Gap, GapCause, HandlerStatus, NodeStatus, SecretStatus, Status,
};
use crate::config::Role;
use crate::event::Moment;

const GAPS: usize = 3;

pub async fn run(client: &Client, output: Output) -> anyhow::Result<()> {
    let status: Status = client.get("status", &()).await?;
    if output.json {
        return json_lines([status]);
    }
    let Status { events, pending, dead, quarantined, .. } = status;
    let row = |label: &str, text: String| vec![label.to_owned(), text];
    let intake = match status.intake_problem {
        _ if status.nodes.iter().any(|node| node.this && !node.role.receives()) => {
            "none on this node".to_owned()
        }
        Some(problem) => format!("answering 503: {problem}"),
        None => format!("accepting on {}", client.listening_on),
    };
    let free = status.disk_free_bytes.zip(status.disk_reserve_bytes).map(|(free, reserve)| {
        format!("{} free, and intake stops at {}; ", ByteSize(free), ByteSize(reserve))
    });
    let file = ByteSize(status.file_bytes);
    let live = status
        .live_bytes
        .map_or(" in Postgres".to_owned(), |live| format!(", and holds {}", ByteSize(live)));
    let since = status.records_since.map(|at| format!("; records go back to {at}"));
    let mut rows = vec![
        row("intake", format!("{intake}, started {}", ago(status.started_at))),
        row("disk", format!("{}the inbox takes {file}{live}", free.unwrap_or_default())),
        row(
            "events",
            format!("{events} stored, {quarantined} quarantined{}", since.unwrap_or_default()),
        ),
        row(
            "deliveries",
            format!("{pending} pending{}, {dead} dead", oldest(status.oldest_pending)),
        ),
    ];
    rows.extend(status.not_listening.iter().take(GAPS).map(|it| row("not listening", gap(it))));
    rows.extend(status.nodes.iter().map(|it| row("node", node(it))));
    rows.extend(status.databases.iter().map(|it| row("database", database(it))));
    for source in &status.sources {
        rows.push(row("source", format!("{} ({})", source.name, source.provider)));
        rows.extend(source.secrets.iter().map(|it| row("", secret(it))));
        let sweeps = status.sweeps.iter().filter(|it| *it.source == *source.name);
        rows.extend(sweeps.map(|it| row("", sweep(it))));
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

pub fn gap(Gap { from, to, cause }: &Gap) -> String {
    let length = Duration::from_secs(to.since(*from).as_secs().max(1));
    let cause = match cause {
        GapCause::Stopped => "it was stopped",
        GapCause::Crashed => "it had crashed or been killed",
        GapCause::Unknown => "at most, before a restore or an upgrade",
    };
    format!("from {from} to {to} ({}): {cause}", humantime::format_duration(length))
}

fn oldest(arrived: Option<Moment>) -> String {
    arrived.map(|at| format!(" (the oldest from {})", ago(at))).unwrap_or_default()
}

fn node(node: &NodeStatus) -> String {
    let NodeStatus { name, version, config, .. } = node;
    let does = match node.role {
        _ if !node.alive => return format!("{name}: lost, last seen {}", ago(node.seen_at)),
        Role::Both => "receives and processes",
        Role::Receive => "receives",
        Role::Process => "processes",
    };
    let notes = [
        (node.leads, ", leads"),
        (node.this, ", answered"),
        (node.config_differs, "; its config differs"),
    ];
    let notes: String =
        notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
    format!(
        "{name}: {does}, started {}, version {version}, config {config}{notes}",
        ago(node.started_at)
    )
}

fn sweep(sweep: &crate::sweep::Status) -> String {
    match (sweep.last.as_ref().and_then(|last| last.problem.as_ref()), sweep.swept_through) {
        (Some(problem), _) => format!("  its last sweep failed: {problem}"),
        (None, Some(through)) => format!("  swept up to {}", ago(through)),
        (None, None) => "  not swept yet".to_owned(),
    }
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
    let oldest = oldest(*oldest_pending);
    let version =
        version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    format!("{name}: {pending} pending{oldest}, {dead} dead{version}")
}
