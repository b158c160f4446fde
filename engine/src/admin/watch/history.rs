//! The last hour of all nodes, a second at a time. It is in memory, so it starts with the engine.

use std::collections::{BTreeMap, VecDeque};

use crate::admin::api::{Point, Pulse};
use crate::event::Moment;
use crate::telemetry::Tally;

const MINUTES: u64 = 60;
const POINTS: u64 = 150;
/// Of a node's latest seconds, how many it passes on, and how many another holds back. They come
/// unevenly, and are charted one a second.
const PASSED_ON: usize = 8;
const HELD_BACK: usize = 2;

/// A node's latest seconds, each with its number.
type Latest = Vec<(u64, Tally)>;

#[derive(Default)]
pub struct History {
    seconds: VecDeque<Second>,
    added: u64,
    own: VecDeque<(u64, Tally)>,
    /// For each other node, by when it started, the number of its next second to be charted.
    next_of: BTreeMap<Moment, u64>,
}

struct Second {
    number: u64,
    at: Moment,
    tally: Tally,
    pending: u64,
}

impl History {
    pub fn own_latest(&self) -> Latest {
        self.own.iter().cloned().collect()
    }

    pub fn add(
        &mut self,
        at: Moment,
        mut tally: Tally,
        others: Vec<(Moment, Latest)>,
        pending: u64,
    ) {
        if self.own.len() == PASSED_ON {
            self.own.pop_front();
        }
        self.own.push_back((self.added, tally.clone()));
        self.next_of.retain(|node, _| others.iter().any(|other| other.0 == *node));
        for (node, mut latest) in others {
            let next = self.next_of.entry(node).or_default();
            latest.retain(|(number, _)| number >= next);
            for (number, theirs) in
                latest.iter().take(latest.len().saturating_sub(HELD_BACK).max(1))
            {
                tally.add(theirs);
                *next = number + 1;
            }
        }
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
