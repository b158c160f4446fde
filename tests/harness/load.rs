//! For the long runs: senders that keep posting, and figures that are held against their targets.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::{Engine, Webhook};

pub const SENDERS: usize = 64;

/// A number from the environment, or else the usual one.
pub fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |number| number.parse().expect(name))
}

/// What a process and the children that it has reaped have used, as Linux tells it in hundredths.
pub fn cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    Duration::from_millis(ticks.map(|it| 10 * it.parse::<u64>().unwrap()).sum())
}

/// Stops senders when it is dropped, as it is by a panic too.
pub struct Stop<'a>(pub &'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// What the senders saw.
pub struct Acks {
    pub took: Duration,
    /// Sorted.
    waits: Vec<Duration>,
}

impl Acks {
    pub fn at(&self, per_thousand: usize) -> Duration {
        self.waits[(self.waits.len() - 1) * per_thousand / 1_000]
    }
}

impl Display for Acks {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (took, [p50, p99, worst]) = (self.took, [500, 990, 1_000].map(|share| self.at(share)));
        let rate = self.waits.len() as u128 * 1_000 / took.as_millis().max(1);
        write!(out, "{took:.1?} at {rate} acks/s; p50 {p50:.1?}, p99 {p99:.1?}, worst {worst:.1?}")
    }
}

/// Does `work` while senders post `rate` events a second, or with a rate of 0 as many as are taken.
/// A wait counts from when its request was due, so a stall hides none.
pub fn under_load(
    engine: &Engine,
    rate: u64,
    make: impl Fn() -> Webhook + Sync,
    work: impl FnOnce(),
) -> Acks {
    let (started, stop, turns) = (Instant::now(), AtomicBool::new(false), AtomicU64::new(0));
    let send = || {
        let (mut connection, mut waits) = (engine.connect(), Vec::new());
        while waits.is_empty() || !stop.load(SeqCst) {
            let (webhook, turn) =
                (make(), (turns.fetch_add(1, SeqCst) * 1_000_000).checked_div(rate));
            let due = turn.map_or_else(Instant::now, |it| started + Duration::from_micros(it));
            thread::sleep(due.saturating_duration_since(Instant::now()));
            assert_eq!(connection.send(&webhook).unwrap().status, 200);
            waits.push(due.elapsed());
        }
        waits
    };
    let mut waits: Vec<Duration> = thread::scope(|scope| {
        let senders = [(); SENDERS].map(|()| scope.spawn(send));
        let stop = Stop(&stop);
        work();
        drop(stop);
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    waits.sort();
    Acks { took: started.elapsed(), waits }
}

/// Fails when it is dropped, so that one miss hides no other figure.
#[derive(Default)]
pub struct Targets(Vec<String>);

impl Targets {
    pub fn hold(&mut self, what: &str, took: Duration, limit: Duration) {
        self.0.extend((took > limit).then(|| format!("{what} took {took:.1?}, not {limit:?}")));
    }

    /// Prints it too.
    pub fn time(&mut self, what: &str, limit: Duration, work: impl FnOnce()) {
        let started = Instant::now();
        work();
        println!("{what}: {:.2?}", started.elapsed());
        self.hold(what, started.elapsed(), limit);
    }
}

impl Drop for Targets {
    fn drop(&mut self) {
        assert!(thread::panicking() || self.0.is_empty(), "missed: {:#?}", self.0);
    }
}
