//! `docs/reference/metrics.md`.

use super::table;
use crate::telemetry::{METRICS, MOST_TYPES};

pub fn page() -> String {
    let rows = METRICS.iter().map(|&(name, labels, kind, meaning)| {
        let labels: Vec<_> = labels.iter().map(|label| format!("`{label}`")).collect();
        [
            format!("`{name}`"),
            format!("{kind:?}").to_lowercase(),
            labels.join(", "),
            meaning.to_owned(),
        ]
    });
    format!(
        "# Metrics\n\n\
         The admin port serves them at `/metrics`. [Monitoring](../monitoring.md) has rules and a dashboard for them.\n\
         {}\n\
         Senders choose event types, so each source labels its first {MOST_TYPES}, and counts the rest as `other`.\n",
        table(["Name", "Kind", "Labels", "Meaning"], rows)
    )
}
