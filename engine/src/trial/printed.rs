//! What a guest prints during a trial, which belongs in the report and not in the engine's log.

use std::cell::RefCell;

use tracing::field::{Field, Visit};
use tracing::subscriber::DefaultGuard;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Takes over this thread's log until the guard is dropped.
pub fn collect() -> DefaultGuard {
    let ours = Targets::new().with_target("hookmoor", Level::DEBUG);
    tracing::subscriber::set_default(tracing_subscriber::registry().with(Collector).with(ours))
}

pub fn take() -> Vec<String> {
    LINES.take()
}

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut Self);
    }
}

impl Visit for Collector {
    /// A `reason` says why an outside call was refused.
    fn record_str(&mut self, field: &Field, text: &str) {
        if matches!(field.name(), "line" | "reason") {
            LINES.with_borrow_mut(|lines| lines.push(text.to_owned()));
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
