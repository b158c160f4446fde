//! Claims against a model of the order that keys must keep.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::Store;
use crate::event::{
    Attempt, Event, Job, Moment, Outcome, PackedRequest, Pending, Seq, State, Turn, Version,
};
use crate::inbox::lease::Leases;
use crate::inbox::{Arrival, Ask, Claim, Settled};

const KEYS: [&str; 3] = ["a", "b", "c"];

struct Model {
    random: fastrand::Rng,
    store: Store,
    leases: Arc<Leases>,
    strict_order: bool,
    now: Moment,
    accepted: Seq,
    /// The deliveries that no later one with their key may pass.
    holding: BTreeSet<(String, Seq)>,
    running: Vec<Claim>,
}

impl Model {
    fn accept(&mut self) {
        let event = |_| {
            let key =
                self.random.choice(KEYS).filter(|_| self.random.u8(..8) > 0).map(str::to_owned);
            self.holding.extend(key.clone().map(|key| (key, self.accepted)));
            self.accepted += 1;
            Event { ordering_key: key, ..Event::sample(&self.accepted.to_string(), &["h"]) }
        };
        let arrival = Arrival {
            request: PackedRequest::new(std::iter::empty(), b"{}", b""),
            events: (0..6).map(event).collect(),
        };
        self.store.write(|writer| writer.accept(arrival)).unwrap();
    }

    /// Returns how many are pending.
    fn claim(&mut self) -> u64 {
        let ask = Ask {
            now: self.now,
            count: self.random.usize(1..6),
            bytes: usize::MAX,
            loner: self.random.bool(),
            timers_first: self.random.bool(),
            strict_order: self.strict_order,
            replay: false,
        };
        let (claim, in_the_way) = self.store.claim(&self.leases, &"h".into(), ask).unwrap();
        self.store.write(|writer| writer.put_behind("h", &in_the_way, self.now)).unwrap();

        let busy: HashSet<_> = self
            .running
            .iter()
            .flat_map(|it| it.jobs.iter().filter_map(place))
            .map(|it| it.0)
            .collect();
        let mut holding = self.holding.clone();
        for (key, seq) in claim.jobs.iter().filter_map(place) {
            assert!(!busy.contains(&key), "{seq} overlaps");
            assert_eq!(
                holding.range((key.clone(), 0)..(key.clone(), seq)).next(),
                None,
                "{seq} overtakes"
            );
            holding.remove(&(key, seq));
        }
        let pending = claim.record.pending;
        self.running.extend((!claim.jobs.is_empty()).then_some(claim));
        pending
    }

    /// Ends some of a batch, and gives the rest back. As the Runner does, it stops at a setback.
    fn end_one(&mut self) {
        let Some(at) = self.random.choice(0..self.running.len()) else { return };
        let Claim { lease, jobs, .. } = self.running.swap_remove(at);
        let mut deliveries = Vec::new();
        for job in &jobs[..self.random.usize(..=jobs.len())] {
            let mut next = job.delivery.clone();
            let turn = Turn::At(self.now + Duration::from_millis(self.random.u64(..30)));
            let fate = self.random.u8(..8);
            next.state = if fate < 2 {
                State::Pending(Pending { alone: self.random.bool(), ..Pending::on(turn) })
            } else {
                State::Done(None)
            };
            let failed = fate == 0;
            next.attempts.extend(failed.then(failure));
            if let Some(place) = place(job).filter(|_| fate >= 2 || failed && !self.strict_order) {
                self.holding.remove(&place);
            }
            deliveries.push((job.seq, next));
            if fate < 2 {
                break;
            }
        }
        self.store
            .write(|writer| writer.settle(&lease, Settled { deliveries, mark: None }))
            .unwrap();
    }
}

fn place(job: &Job) -> Option<(String, Seq)> {
    Some((job.event.ordering_key.clone()?, job.seq))
}

fn failure() -> Attempt {
    Attempt {
        number: 1,
        at: Moment::default(),
        micros: 0,
        version: Version([0; 8]),
        outcome: Outcome::Failed,
        detail: String::new(),
    }
}

#[test]
fn no_key_overlaps_or_is_overtaken_and_every_delivery_gets_its_turn() {
    for seed in 0..4 {
        let folder = tempfile::tempdir().unwrap();
        let mut model = Model {
            random: fastrand::Rng::with_seed(seed),
            store: Store::open(folder.path().join("inbox.redb")).unwrap(),
            leases: Arc::default(),
            strict_order: seed % 2 == 0,
            now: Moment::default(),
            accepted: 0,
            holding: BTreeSet::new(),
            running: Vec::new(),
        };
        let drained = (0..3_000).any(|step| {
            model.now = model.now + Duration::from_millis(2);
            if step < 60 && step % 2 == 0 {
                model.accept();
            }
            if model.random.bool() {
                model.end_one();
            }
            model.claim() == 0 && step > 60
        });
        assert!(drained && model.holding.is_empty(), "seed {seed}");
    }
}
