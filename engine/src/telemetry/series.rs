//! Prometheus metrics. Senders choose event types, so the number of them that get a label is capped.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Histogram, counter, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::{Mutex, RwLock};

use super::describe_metrics;
use super::pulse::Pulse;
use super::traces::Traces;
use crate::event::{Event, Name};

/// For each source, so that a flood at one takes no other's labels.
pub const MOST_TYPES: usize = 64;
const LONGEST_TYPE: usize = 100;
const OTHER: &str = "other";
const BUCKETS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];

#[derive(Clone, Copy)]
pub enum Processed {
    Success,
    Retry,
    DeadLettered,
}

/// Keeps each series' handle, which spares hashing its labels for every event.
pub struct Series {
    pub pulse: Pulse,
    pub traces: Traces,
    exporter: PrometheusHandle,
    sources: RwLock<HashMap<Name, HashMap<String, Arc<OfType>>>>,
}

struct OfType {
    label: String,
    received: Counter,
    handlers: Mutex<HashMap<Name, ([Counter; 3], Histogram)>>,
}

impl Series {
    pub fn install() -> anyhow::Result<Self> {
        let exporter = PrometheusBuilder::new().set_buckets(BUCKETS)?.install_recorder()?;
        describe_metrics();
        Ok(Self {
            pulse: Pulse::default(),
            traces: Traces::default(),
            exporter,
            sources: RwLock::default(),
        })
    }

    pub fn received(&self, source: &Name, kind: &str) {
        self.pulse.received();
        self.of_type(source, kind).received.increment(1);
    }

    pub fn processed(&self, event: &Event, handler: &Name, status: Processed, took: Duration) {
        self.pulse.processed(status, event.received_at);
        let of_type = self.of_type(&event.source, &event.kind);
        let mut handlers = of_type.handlers.lock();
        let (counters, duration) = handlers.entry(handler.clone()).or_insert_with(|| {
            let labels =
                [("source", &*event.source), ("event_type", &of_type.label), ("handler", handler)];
            let labels = labels.map(|(name, value)| (name, value.to_owned()));
            let counters = ["success", "retry", "dead_lettered"].map(|status| {
                counter!(
                    "webhooks_processed_total",
                    &[&labels[..], &[("status", status.to_owned())]].concat()
                )
            });
            (counters, histogram!("webhook_processing_duration_seconds", &labels))
        });
        counters[status as usize].increment(1);
        duration.record(took);
    }

    pub fn render(&self) -> String {
        self.exporter.render()
    }

    /// Folds samples into their buckets. Without it they pile up between scrapes.
    pub fn upkeep(&self) {
        self.exporter.run_upkeep();
    }

    fn of_type(&self, source: &Name, kind: &str) -> Arc<OfType> {
        if let Some(known) = self.sources.read().get(source).and_then(|types| types.get(kind)) {
            return known.clone();
        }
        let mut sources = self.sources.write();
        let types = sources.entry(source.clone()).or_default();
        let label =
            if types.len() < MOST_TYPES && kind.len() <= LONGEST_TYPE { kind } else { OTHER };
        let of_type = types.entry(label.to_owned()).or_insert_with(|| {
            let received = counter!("webhooks_received_total", "source" => source.to_string(), "event_type" => label.to_owned());
            Arc::new(OfType { label: label.to_owned(), received, handlers: Mutex::default() })
        });
        of_type.clone()
    }
}
