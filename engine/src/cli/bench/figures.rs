//! What a run has measured.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;

use super::Rig;
use crate::cli::output::table;

#[derive(Default, Serialize)]
pub struct Figures {
    pub events: u32,
    pub connections: u16,
    pub body_bytes: usize,
    pub acks_per_second: Option<f64>,
    pub rows_per_second: Option<f64>,
    pub ack_p50_ms: f64,
    pub ack_p99_ms: f64,
    pub row_p50_ms: Option<f64>,
    pub bare_commit_p50_ms: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
}

pub struct Waits(Vec<Duration>);

impl Waits {
    pub fn new(mut waits: Vec<Duration>) -> Self {
        waits.sort_unstable();
        Self(waits)
    }

    pub fn milliseconds(&self, percentile: usize) -> f64 {
        self.0[(self.0.len() - 1) * percentile / 100].as_secs_f64() * 1e3
    }
}

impl Figures {
    pub(super) fn of(rig: &Rig, connections: u16, acks: &Waits) -> Self {
        Self {
            events: rig.args.events(),
            connections,
            body_bytes: rig.requests.mean_body_bytes(),
            ack_p50_ms: acks.milliseconds(50),
            ack_p99_ms: acks.milliseconds(99),
            ..Self::default()
        }
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let Self { events, connections, body_bytes, ack_p50_ms, ack_p99_ms, .. } = self;
        let rate = self.acks_per_second.map(|it| format!("{it:.0} a second; ")).unwrap_or_default();
        let rows = self
            .rows_per_second
            .map(|it| format!("{it:.0} a second, from the first request to the last row"));
        let lines = [
            (
                "sent",
                Some(format!("{events} events of {body_bytes} bytes, {connections} at a time")),
            ),
            ("acks", Some(format!("{rate}median {ack_p50_ms:.2} ms, p99 {ack_p99_ms:.2} ms"))),
            (
                "rows",
                rows.or(self.row_p50_ms.map(|it| format!("median {it:.2} ms after the request"))),
            ),
            (
                "disk",
                self.bare_commit_p50_ms
                    .map(|it| format!("median {it:.2} ms for a bare redb commit")),
            ),
            ("memory", self.peak_memory_bytes.map(|bytes| format!("{} at most", ByteSize(bytes)))),
        ];
        table(lines.into_iter().filter_map(|(label, text)| Some([label.to_owned(), text?])))
    }
}
