//! Both inboxes' claims, against a model of the order that keys must keep.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::{Arrival, Ask, Claim, Inbox, Settled};
use crate::PrivatePostgres;
use crate::data_dir::DataDir;
use crate::event::{
    Attempt, Event, Job, Moment, Outcome, PackedRequest, Pending, Seq, State, Turn, Version,
};
use crate::runner::Database;
use crate::supervisor::Supervisor;

const KEYS: [&str; 3] = ["a", "b", "c"];

struct Model {
    random: fastrand::Rng,
    inbox: Inbox,
    handler: &'static str,
    strict_order: bool,
    now: Moment,
    accepted: Seq,
    /// The deliveries that no later one with their key may pass.
    holding: BTreeSet<(String, Seq)>,
    running: Vec<Claim>,
}

impl Model {
    async fn accept(&mut self) {
        let event = |_| {
            let key =
                self.random.choice(KEYS).filter(|_| self.random.u8(..8) > 0).map(str::to_owned);
            self.accepted += 1;
            self.holding.extend(key.clone().map(|key| (key, self.accepted)));
            Event {
                ordering_key: key,
                ..Event::sample(&format!("{} {}", self.handler, self.accepted), &[self.handler])
            }
        };
        let arrival = Arrival {
            request: PackedRequest::new(std::iter::empty(), b"{}", b""),
            events: (0..6).map(event).collect(),
        };
        self.inbox.accept(vec![arrival], Box::new(drop)).await.unwrap();
        // A claim alone does not wait for the file's tables to catch up.
        self.inbox.next_seq().await.unwrap();
    }

    /// Returns how many are pending.
    async fn claim(&mut self) -> u64 {
        let ask = Ask {
            now: self.now,
            count: self.random.usize(1..6),
            bytes: usize::MAX,
            loner: self.random.bool(),
            timers_first: self.random.bool(),
            strict_order: self.strict_order,
            ..Ask::default()
        };
        let claim = self.inbox.claim(self.handler.into(), ask).await.unwrap();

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
        let pending = self.inbox.handlers().await.unwrap()[self.handler].pending;
        self.running.extend((!claim.jobs.is_empty()).then_some(claim));
        pending
    }

    /// Ends some of a batch, and gives the rest back. As the Runner does, it stops at a setback.
    async fn end_one(&mut self) {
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
        self.inbox.settle(lease, Settled { deliveries, mark: None }).await.unwrap();
    }
}

fn place(job: &Job) -> Option<(String, Seq)> {
    Some((job.event.ordering_key.clone()?, job.event.id.split_once(' ')?.1.parse().ok()?))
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

/// No key overlaps or is overtaken, and every delivery gets its turn.
async fn keeps_order(inbox: Inbox) {
    for (seed, handler) in (0..).zip(["a", "b", "c", "d"]) {
        inbox.set_paused(handler.into(), false).await.unwrap();
        let mut model = Model {
            random: fastrand::Rng::with_seed(seed),
            inbox: inbox.clone(),
            handler,
            strict_order: seed % 2 == 0,
            now: Moment::default(),
            accepted: 0,
            holding: BTreeSet::new(),
            running: Vec::new(),
        };
        for step in 0.. {
            assert!(step < 3_000, "seed {seed} never drains");
            model.now = model.now + Duration::from_millis(2);
            if step < 60 && step % 2 == 0 {
                model.accept().await;
            }
            if model.random.bool() {
                model.end_one().await;
            }
            if model.claim().await == 0 && step > 60 {
                break;
            }
        }
        assert!(model.holding.is_empty(), "seed {seed}");
    }
}

#[actix::test]
async fn the_file_keeps_order() {
    let folder = tempfile::tempdir().unwrap();
    keeps_order(Inbox::in_file(&DataDir(folder.path().into()), &Supervisor::default()).unwrap())
        .await;
}

#[actix::test]
async fn postgres_keeps_order() {
    let postgres = PrivatePostgres::temporary().unwrap();
    let database = Database::new("inbox".into(), &postgres.url()).unwrap();
    keeps_order(Inbox::in_postgres(database.into(), true, &Supervisor::default())).await;
}
