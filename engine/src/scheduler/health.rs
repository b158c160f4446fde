//! Whether each database can take work, and whether it still has all that we committed.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::config::Retry;
use crate::event::{Moment, Name};
use crate::inbox::{self, Inbox};
use crate::runner::{Database, Runner, Serials};
use crate::supervisor::Supervised;

/// A restore that no batch runs into is noticed within this.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const PROBES: Retry =
    Retry { attempts: u32::MAX, first: Duration::from_millis(25), max: Duration::from_secs(2) };

/// Starts as down, so that the ledger is checked before the first batch.
#[derive(Debug, Default)]
pub struct Health {
    up: bool,
    checking: bool,
    check_at: Moment,
    /// Since a batch last got through. A probe can pass where a write still fails.
    failures: u32,
    /// Counts the times it went down, to tell a check that began before the last.
    pub epoch: u64,
}

impl Health {
    pub fn is_up(&self) -> bool {
        self.up
    }

    pub fn next_check(&self) -> Option<Moment> {
        (!self.checking).then_some(self.check_at)
    }

    pub fn forget_waits(&mut self) {
        self.check_at = Moment::default();
    }

    pub fn begin_check(&mut self) {
        self.checking = true;
    }

    pub fn postpone_check(&mut self, until: Moment) {
        (self.checking, self.check_at) = (false, until);
    }

    pub fn end_check(&mut self, epoch: u64, passed: bool, now: Moment) {
        self.checking = false;
        if !passed {
            self.back_off(now);
        } else if epoch == self.epoch {
            self.failures = if self.up { 0 } else { self.failures };
            (self.up, self.check_at) = (true, now + CHECK_EVERY);
        }
    }

    pub fn batch_committed(&mut self) {
        self.failures = 0;
    }

    pub fn batch_failed(&mut self, now: Moment) {
        if self.up {
            self.back_off(now);
        }
    }

    fn back_off(&mut self, now: Moment) {
        self.failures = self.failures.saturating_add(1);
        self.epoch += 1;
        (self.up, self.check_at) =
            (false, now + PROBES.delay_after(self.failures, fastrand::f64()));
    }
}

/// Names a lane's row in `hookmoor.marks`. Its number is the low byte.
pub fn lane_id(inbox: &Inbox, handler: &str, database: &str, lane: usize) -> i64 {
    let family = xxh3_64_with_seed(format!("{handler}/{database}").as_bytes(), inbox.id());
    (family << 8 | lane as u64).cast_signed()
}

/// Checks a database, and requeues whatever its handlers committed that it no longer has.
/// The inner error is why the database cannot take work.
pub async fn check(
    inbox: Inbox,
    runner: Supervised<Runner>,
    database: Arc<Database>,
    handlers: Vec<Name>,
    after_outage: bool,
) -> inbox::Result<Result<(), String>> {
    // Read before Postgres is asked, so that Postgres can only be ahead unless it has lost something.
    let mut records = inbox.handlers().await?;
    let mut known: Vec<(Name, Serials)> = Vec::new();
    for handler in handlers {
        let family = lane_id(&inbox, &handler, &database.name, 0) >> 8;
        let mut marks = records.remove(&handler).unwrap_or_default().marks;
        marks.retain(|lane, _| lane >> 8 == family);
        known.push((handler, marks));
    }
    let lanes = known.iter().flat_map(|(_, marks)| marks.keys().copied()).collect();
    let found = match runner.check(database, lanes, after_outage).await {
        Ok(found) => found,
        Err(reason) => return Ok(Err(reason)),
    };

    for (handler, marks) in known {
        let surviving: Serials = (marks.into_iter())
            .map(|(lane, serial)| (lane, serial, found.get(&lane).copied().unwrap_or(0)))
            .filter_map(|(lane, serial, found)| (found < serial).then_some((lane, found)))
            .collect();
        if !surviving.is_empty() {
            let deliveries = inbox.rewind(handler.clone(), surviving).await?;
            tracing::warn!(
                handler = &*handler,
                deliveries,
                "Postgres has lost commits, so their deliveries run again"
            );
        }
    }
    Ok(Ok(()))
}
