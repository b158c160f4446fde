//! The timed promises about deploys, for `scripts/soak deploy`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::workshop::{Language, PYTHON, RUST, build};
use crate::harness::*;

const SENDERS: u32 = 8;
const EACH_SENDS_EVERY: Duration = Duration::from_millis(8);

/// Deploys the guide's example under 1,000 events a second. Returns how long that took, and the
/// p99 of the acks meanwhile, each timed from when its request was due.
fn deploy_under_load(language: &Language) -> (Duration, Duration) {
    let (db, mut project) = (Postgres::start(), language.project());
    language.copy("handlers/examples", &project);
    build(&project);
    project.env.push(("DATABASE_URL".into(), db.url()));
    project.configure("[handlers.app]\nsource = 'stripe'\nevents = '*'\nmodule = 'builtin:stripe'");
    let (engine, deployed) = (project.start(), AtomicBool::new(false));

    let send = |sender: u32| {
        let (mut connection, mut due, mut waits) = (engine.connect(), Instant::now(), Vec::new());
        while !deployed.load(Ordering::Relaxed) {
            let webhook = Webhook::payment(&format!("evt_{sender}_{}", waits.len()));
            assert_eq!(connection.send(&webhook).unwrap().status, 200);
            waits.push(due.elapsed());
            due += EACH_SENDS_EVERY;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        waits
    };
    let (finished, took, mut waits) = thread::scope(|scope| {
        let senders: Vec<_> = (0..SENDERS).map(|n| scope.spawn(move || send(n))).collect();
        let started = Instant::now();
        let finished = engine.try_cli(&["handler", "deploy", "app", "app/handler.wasm"]);
        let took = started.elapsed();
        deployed.store(true, Ordering::Relaxed);
        let waits = senders.into_iter().flat_map(|sender| sender.join().unwrap());
        (finished, took, waits.collect::<Vec<_>>())
    });
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    waits.sort();
    let (p99, worst) = (waits[waits.len() * 99 / 100], waits[waits.len() - 1]);
    let (name, acks) = (language.name, waits.len());
    println!("{name}: live in {took:.2?}; {acks} acks, p99 {p99:.1?}, worst {worst:.1?}");
    (took, p99)
}

#[test]
#[ignore = "timed"]
fn deploy_of_a_rust_module_takes_under_half_a_second() {
    assert!(deploy_under_load(&RUST).0 < Duration::from_millis(500));
}

#[test]
#[ignore = "timed"]
fn deploy_of_a_python_module_leaves_acks_fast() {
    assert!(deploy_under_load(&PYTHON).1 < Duration::from_millis(50));
}
