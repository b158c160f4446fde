//! The outside oracle. Senders resend whatever gets no 200, while the engine is made to suffer. At
//! the end, every acknowledged event must have taken effect once, and be stored byte for byte.
//!
//! Neither handler's SQL is idempotent. The seed fixes every event and the schedule of faults, though
//! not how threads interleave.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::load::Stop;
use crate::harness::script::{execute_effect, queue_effect};
use crate::harness::*;

pub const CONFIG: &str = r#"
    [handlers.guest]
    source = "stripe"
    events = ["*"]
    module = "guest.wasm"
    retry = { attempts = 3, first = "10ms" }

    [handlers.count]
    source = "stripe"
    events = ["*"]
    module = "builtin:sql"
    settings.statement = "UPDATE totals SET n = n + 1 WHERE slot = abs(hashtext($2) % 4096)"
"#;

const SENDERS: u64 = 16;

pub fn database() -> Postgres {
    let db = Postgres::start();
    db.run("CREATE TABLE totals (slot int PRIMARY KEY, n bigint); INSERT INTO totals SELECT generate_series(0, 4095), 0");
    db
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub seed: u64,
    /// At least this many, and more for as long as the faults last.
    pub events: u64,
    pub faults: u64,
}

impl Plan {
    pub fn new(events: u64, faults: u64) -> Self {
        let seed = std::env::var("HOOKMOOR_SEED").map_or(1, |seed| seed.parse().unwrap());
        Self { seed, events, faults }
    }

    fn body(self, number: u64) -> Vec<u8> {
        let mut random = Rng::with_seed(self.seed << 32 | number);
        let mut steps = vec![if random.u8(..10) == 0 { execute_effect() } else { queue_effect() }];
        if random.u8(..50) == 0 {
            steps.push(json!({ "fail_until_attempt": 2 }));
        }
        let padding: String = (0..random.usize(..1_500)).map(|_| random.alphanumeric()).collect();
        json!({ "id": format!("evt_{number}"), "type": "test", "steps": steps, "padding": padding })
            .to_string()
            .into()
    }
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub acknowledged: u64,
    /// Requests that got no 200, and were sent again.
    pub resent: u64,
    /// As the inbox counted them.
    pub duplicates: u64,
    pub retries: u64,
    /// Deliveries that ran again after their commit, and that the ledger stopped.
    pub stopped_by_ledger: u64,

    pub lost: u64,
    pub doubled: u64,
    pub not_stored: u64,
    pub altered: u64,
    pub dead: u64,
    /// How far the counting handler's total is off.
    pub miscounted: u64,
}

impl Verdict {
    #[track_caller]
    pub fn assert_exactly_once(&self) {
        assert_eq!(
            [self.lost, self.doubled, self.not_stored, self.altered, self.dead, self.miscounted],
            [0; 6],
            "{self:?}"
        );
        assert!(
            self.acknowledged > 0 && self.duplicates > 0 && self.retries > 0,
            "the run proves too little: {self:?}"
        );
    }

    #[track_caller]
    pub fn assert_exactly_once_despite_crashes(&self) {
        self.assert_exactly_once();
        assert!(self.resent > 0 && self.stopped_by_ledger > 0, "the crashes hit nothing: {self:?}");
    }
}

#[derive(Default)]
pub struct Traffic {
    next: AtomicU64,
    acknowledged: AtomicU64,
    resent: AtomicU64,
    /// Senders keep within this, so that events last for as long as the faults do.
    allowed: AtomicU64,
    stop: AtomicBool,
}

/// Calls `fault` with its number, at even steps of the traffic, then judges.
pub fn run(
    plan: Plan,
    engine: &mut Engine,
    db: &Postgres,
    mut fault: impl FnMut(&mut Engine, u64, &mut Rng),
) -> Verdict {
    let traffic = send_all(plan, &[engine.intake], |number, random| fault(engine, number, random));
    judge(plan, &traffic, engine, db)
}

/// Each request goes to one of `intakes`, so a duplicate often meets another than its first copy did.
pub fn send_all(
    plan: Plan,
    intakes: &[SocketAddr],
    mut fault: impl FnMut(u64, &mut Rng),
) -> Traffic {
    let (traffic, step) = (Traffic::default(), plan.events / (plan.faults + 1));
    thread::scope(|scope| {
        for sender in 0..SENDERS {
            let traffic = &traffic;
            scope.spawn(move || send(plan, sender, intakes, traffic));
        }
        let _stop = Stop(&traffic.stop);
        let mut random = Rng::with_seed(plan.seed);
        for number in 0..plan.faults {
            traffic
                .allowed
                .store(traffic.next.load(SeqCst).max((number + 1) * step) + step, SeqCst);
            let at = traffic.acknowledged.load(SeqCst).max(number * step + step / 2)
                + 1
                + random.u64(..step / 2);
            until("the traffic to go on", || traffic.acknowledged.load(SeqCst) >= at);
            fault(number, &mut random);
        }
        traffic.allowed.store(u64::MAX, SeqCst);
        until("the last event", || traffic.acknowledged.load(SeqCst) >= plan.events);
    });
    traffic
}

/// Kills it in mid-flight, or between a Postgres commit and the inbox's note of it, or while it starts.
pub fn crash(engine: &mut Engine, number: u64, random: &mut Rng) {
    match number % 4 {
        1 => {
            engine.fault("kill-after-postgres-commit", true);
            let armed = Instant::now();
            until("the next commit", || {
                // The senders' share may all have been applied, in which case none is coming.
                if armed.elapsed() > Duration::from_secs(2) {
                    let nudge = Webhook::github("nudge", &format!("nudge_{number}"), "{}");
                    let _ = Connection::open(engine.intake).and_then(|mut open| open.send(&nudge));
                }
                engine.exited().is_some()
            });
        }
        3 => {
            engine.kill();
            let mut starting =
                engine.command(&["serve"]).stderr(std::process::Stdio::null()).spawn().unwrap();
            thread::sleep(Duration::from_micros(random.u64(..30_000)));
            starting.kill().and_then(|()| starting.wait()).unwrap();
        }
        _ => {}
    }
    engine.restart();
}

/// The handler that [`crash`] uses to be sure of a commit.
pub const NUDGE: &str =
    "[handlers.nudge]\nsource = 'github'\nevents = ['*']\nmodule = 'guest.wasm'\n";

fn send(plan: Plan, sender: u64, intakes: &[SocketAddr], traffic: &Traffic) {
    let mut random = Rng::with_seed(plan.seed << 8 | sender);
    let (mut chooser, mut connections) =
        (random.fork(), intakes.iter().map(|_| None).collect::<Vec<_>>());
    let mut deliver = |number| {
        let started = Instant::now();
        for tries in 0.. {
            let at = chooser.usize(..intakes.len());
            let mut open = connections[at].take().or_else(|| Connection::open(intakes[at]).ok());
            let answer =
                open.as_mut().and_then(|open| open.send(&Webhook::stripe(plan.body(number))).ok());
            match answer.map(|it| (it.status, it.header("connection") == Some("close"))) {
                // A server that is draining says so, and a sender then connects anew.
                Some((200, closing)) => return connections[at] = open.filter(|_| !closing),
                Some((503, _)) | None => traffic.resent.fetch_add(u64::from(tries == 0), SeqCst),
                Some((status, _)) => panic!("an honest request got {status}"),
            };
            assert!(started.elapsed() < PATIENCE, "intake never came back");
            thread::sleep(Duration::from_millis(10));
        }
    };
    while !traffic.stop.load(SeqCst) {
        let within = |next| (next < traffic.allowed.load(SeqCst)).then_some(next + 1);
        let Ok(number) = traffic.next.fetch_update(SeqCst, SeqCst, within) else {
            thread::sleep(Duration::from_millis(2));
            continue;
        };
        deliver(number);
        traffic.acknowledged.fetch_add(1, SeqCst);
        if random.u8(..20) == 0 {
            deliver(random.u64(..=number));
        }
    }
}

pub fn judge(plan: Plan, traffic: &Traffic, engine: &Engine, db: &Postgres) -> Verdict {
    let acknowledged = traffic.acknowledged.load(SeqCst);
    let dead = engine.until_idle()["dead"].as_u64().unwrap();
    let mut verdict =
        Verdict { acknowledged, resent: traffic.resent.load(SeqCst), dead, ..Verdict::default() };

    let effects = db.run("SELECT id, count(*) FROM effects GROUP BY id");
    let effects: HashMap<&str, &str> =
        effects.iter().map(|row| row.split_once('|').unwrap()).collect();
    verdict.lost = (0..acknowledged)
        .filter(|number| !effects.contains_key(&*format!("evt_{number}")))
        .count() as u64;
    verdict.doubled = effects.values().filter(|&&count| count != "1").count() as u64;
    verdict.miscounted = db.number("SELECT sum(n) FROM totals").abs_diff(acknowledged);

    verdict.not_stored = acknowledged;
    let (mut api, mut before) = (engine.api_session(), u64::MAX);
    loop {
        let page: Vec<Value> = serde_json::from_slice(&api(&format!(
            "events?source=stripe&limit=1000&before={before}"
        )))
        .unwrap();
        let Some(last) = page.last() else {
            return verdict;
        };
        before = last["seq"].as_u64().unwrap();
        for event in &page {
            let number = event["id"].as_str().unwrap()["evt_".len()..].parse().unwrap();
            verdict.not_stored -= 1;
            verdict.altered +=
                u64::from(api(&format!("requests/{}/body", event["request"])) != plan.body(number));
            verdict.duplicates += event["duplicates"].as_u64().unwrap();
            for attempt in event["deliveries"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|it| it["attempts"].as_array().unwrap())
            {
                verdict.retries += u64::from(attempt["outcome"] == "failed");
                verdict.stopped_by_ledger += u64::from(attempt["outcome"] == "already_applied");
            }
        }
    }
}
