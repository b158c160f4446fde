//! The last hour, a second at a time. It is in memory, so it starts with the engine.

use std::collections::VecDeque;

use crate::admin::api::{Point, Pulse};
use crate::event::Moment;
use crate::telemetry::Tally;

const MINUTES: u64 = 60;
const POINTS: u64 = 150;

#[derive(Default)]
pub struct History {
    seconds: VecDeque<Second>,
    added: u64,
}

struct Second {
    number: u64,
    at: Moment,
    tally: Tally,
    pending: u64,
}

impl History {
    pub fn add(&mut self, at: Moment, tally: Tally, pending: u64) {
        if self.added >= MINUTES * 60 {
            self.seconds.pop_front();
        }
        self.seconds.push_back(Second { number: self.added, at, tally, pending });
        self.added += 1;
    }

    /// A second always falls in the same point, so the chart slides and does not shimmer.
    pub fn chart(&mut self, minutes: u64) -> Pulse {
        let span = minutes.clamp(1, MINUTES) * 60;
        let (first, step) = (self.added.saturating_sub(span), span.div_ceil(POINTS));
        let seconds = self.seconds.make_contiguous();
        let shown = &seconds[seconds.partition_point(|second| second.number < first)..];
        let points = shown.chunk_by(|a, b| a.number / step == b.number / step).map(point);
        Pulse { now: Moment::now(), points: points.collect() }
    }
}

fn point(seconds: &[Second]) -> Point {
    let (mut sum, mut at, mut pending) = (Tally::default(), Moment::default(), 0);
    for second in seconds {
        sum.add(&second.tally);
        (at, pending) = (second.at, pending.max(second.pending));
    }
    Point {
        at,
        seconds: seconds.len(),
        received: sum.received,
        finished: sum.finished,
        failed: sum.failed,
        median_ms: sum.latency(50),
        p99_ms: sum.latency(99),
        pending,
    }
}
