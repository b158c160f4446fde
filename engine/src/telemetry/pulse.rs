//! What the engine has done since it was last asked, for the dashboard's charts.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Processed;
use crate::event::Moment;

/// A latency keeps this many binary digits, so it is at most 6% short.
const PRECISION: u32 = 5;

#[derive(Default)]
pub struct Pulse(Mutex<Tally>);

#[derive(Debug, Default, Clone, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub received: u64,
    pub finished: u64,
    pub failed: u64,
    /// How many deliveries took each number of milliseconds, from arrival to commit.
    latencies: BTreeMap<u64, u64>,
}

impl Pulse {
    pub(super) fn received(&self) {
        self.0.lock().received += 1;
    }

    pub(super) fn processed(&self, status: Processed, received_at: Moment) {
        let millis = Moment::now().millis().saturating_sub(received_at.millis());
        let dropped = (u64::BITS - millis.leading_zeros()).saturating_sub(PRECISION);
        let mut tally = self.0.lock();
        if matches!(status, Processed::Success) {
            tally.finished += 1;
            *tally.latencies.entry(millis >> dropped << dropped).or_default() += 1;
        } else {
            tally.failed += 1;
        }
    }

    pub fn take(&self) -> Tally {
        std::mem::take(&mut self.0.lock())
    }
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.received += other.received;
        self.finished += other.finished;
        self.failed += other.failed;
        for (&millis, count) in &other.latencies {
            *self.latencies.entry(millis).or_default() += count;
        }
    }

    /// The milliseconds that `percent` of the finished deliveries were within.
    pub fn latency(&self, percent: u64) -> Option<u64> {
        let mut below = 0;
        self.latencies.iter().find_map(|(&millis, count)| {
            below += count;
            (below * 100 >= self.finished * percent).then_some(millis)
        })
    }
}
