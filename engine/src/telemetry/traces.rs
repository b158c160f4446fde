//! Traces: a span for storing each event, and a child for each attempt at it.
//!
//! Their ids come from the event's own key, so an attempt after a restart joins the same trace with
//! nothing stored. A span has no field that could hold a body, a header or an error's text.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::config::Config;
use crate::event::{DedupKey, Name, Version};

/// Past this, spans are dropped, so that a slow collector costs no more memory.
const MOST_WAITING: usize = 32_768;
/// In one request to the collector.
pub(super) const BATCH: usize = 2_048;

#[derive(Default)]
pub struct Traces {
    /// An event is traced if its hash is below this, so 0 is off.
    below: AtomicU64,
    waiting: Mutex<Vec<Span>>,
    pub(super) batch_is_full: Notify,
}

/// Something that has just ended.
pub struct Step {
    pub id: String,
    pub kind: String,
    pub took: Duration,
    pub outcome: &'static str,
    pub role: Role,
}

pub enum Role {
    /// The root is that of the copy that was stored.
    Arrival {
        root: bool,
        swept: bool,
    },
    Attempt {
        handler: Name,
        number: u32,
        version: Version,
        failed: bool,
    },
}

pub(super) struct Span {
    pub trace: u128,
    pub source: Name,
    pub ended: SystemTime,
    pub step: Step,
}

impl Traces {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    pub fn configure(&self, config: &Config) {
        let share = config.traces.as_ref().map_or(0.0, |traces| traces.sample);
        self.below.store((share * 2_f64.powi(64)) as u64, Ordering::Relaxed);
    }

    /// `step` is called only for an event that is traced.
    pub fn record(&self, source: &Name, key: DedupKey, step: impl FnOnce() -> Step) {
        let below = self.below.load(Ordering::Relaxed);
        if below == 0 {
            return;
        }
        let trace = xxh3_128_with_seed(&key.0, xxh3_64(source.as_bytes()));
        if trace >> 64 >= u128::from(below) {
            return;
        }
        let span = Span { trace, source: source.clone(), ended: SystemTime::now(), step: step() };
        let mut waiting = self.waiting.lock();
        if waiting.len() >= MOST_WAITING {
            return count_dropped(1);
        }
        waiting.push(span);
        if waiting.len() == BATCH {
            self.batch_is_full.notify_one();
        }
    }

    pub(super) fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.waiting.lock())
    }
}

pub(super) fn count_dropped(spans: usize) {
    metrics::counter!("webhook_spans_dropped_total").increment(spans as u64);
}
