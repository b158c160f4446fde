//! Every metric, described once: for `/metrics`, and for its reference page.

use metrics::{describe_counter, describe_gauge, describe_histogram};

use Kind::{Counter, Gauge, Histogram};

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// The name and labels of each, its kind, and what it means.
pub const METRICS: &[(&str, &[&str], Kind, &str)] = &[
    (
        "webhook_requests_total",
        &["source", "answer"],
        Counter,
        "Requests to a source, `accepted` or `refused`.",
    ),
    (
        "webhooks_rejected_total",
        &["source", "reason"],
        Counter,
        "Requests refused. One to an unknown path has no source.",
    ),
    (
        "webhooks_received_total",
        &["source", "event_type"],
        Counter,
        "Events stored, not counting duplicates.",
    ),
    ("webhooks_duplicate_total", &["source"], Counter, "Later copies of stored events."),
    ("webhooks_swept_total", &["source"], Counter, "Missed events that sweeps recovered."),
    (
        "webhooks_processed_total",
        &["source", "event_type", "handler", "status"],
        Counter,
        "Attempts: `success` if the delivery is then done or skipped, `retry` if it is still pending, and `dead_lettered` if it is dead.",
    ),
    (
        "webhook_processing_duration_seconds",
        &["source", "event_type", "handler"],
        Histogram,
        "From the start of an attempt's batch to its commit.",
    ),
    ("webhook_queue_depth", &["source", "handler"], Gauge, "Pending deliveries."),
    (
        "webhook_oldest_pending_age_seconds",
        &["source", "handler"],
        Gauge,
        "How long ago the oldest pending event arrived.",
    ),
    ("webhook_dead_letters", &["source", "handler"], Gauge, "Dead deliveries."),
    (
        "webhook_source_silence_seconds",
        &["source"],
        Gauge,
        "How long ago the source last accepted a request.",
    ),
    (
        "webhook_source_max_silence_seconds",
        &["source"],
        Gauge,
        "The source's `max_silence`, if it has one.",
    ),
    ("webhook_sweep_failures", &["source"], Gauge, "How many sweeps in a row have failed."),
    ("webhook_inbox_up", &[], Gauge, "1 while the inbox can be written."),
    ("webhook_database_up", &["database"], Gauge, "1 while the database takes work."),
    ("webhook_disk_free_bytes", &[], Gauge, "What is free on the data folder's disk."),
    ("webhook_disk_reserve_bytes", &[], Gauge, "Intake stops when only this much is free."),
    ("webhook_actor_restarts_total", &["actor"], Counter, "Actors rebuilt after a panic."),
    ("webhook_spans_dropped_total", &[], Counter, "Spans that the collector did not take."),
];

/// Tells the current recorder, which shows only those that it has a series of.
pub fn describe_metrics() {
    for &(name, _, kind, meaning) in METRICS {
        match kind {
            Counter => describe_counter!(name, meaning),
            Gauge => describe_gauge!(name, meaning),
            Histogram => describe_histogram!(name, meaning),
        }
    }
}
