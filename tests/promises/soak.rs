//! The long runs, and the promises that are about time. `scripts/soak` runs them and prints their
//! figures. They fail only on a wrong result: a figure is for a person to judge.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::oracle::{self, CONFIG, NUDGE, Plan};
use super::{contention, crashes};
use crate::harness::load::setting;
use crate::harness::script::*;
use crate::harness::*;

/// Sends `count` webhooks over 64 connections.
fn pour(engine: &Engine, count: u64, make: impl Fn(u64) -> Webhook + Sync) {
    let next = AtomicU64::new(0);
    let numbers = || {
        std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|&number| number < count)
    };
    thread::scope(|scope| {
        for _ in 0..64 {
            scope.spawn(|| engine.accept(numbers().map(&make)));
        }
    });
}

fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    format!(
        "median {:.1?}, worst {:.1?}, of {}",
        times[times.len() / 2],
        times[times.len() - 1],
        times.len()
    )
}

#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
fn rate(count: u64, work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    count as f64 / started.elapsed().as_secs_f64()
}

#[test]
#[ignore = "long; run scripts/soak"]
fn a_thousand_kills_and_a_million_events() {
    let plan = Plan::new(setting("HOOKMOOR_EVENTS", 1_000_000), setting("HOOKMOOR_KILLS", 1_000));
    let (db, started) = (oracle::database(), Instant::now());
    let verdict = oracle::run(
        plan,
        &mut Engine::start(&db.url(), &[CONFIG, NUDGE].concat()),
        &db,
        oracle::crash,
    );
    println!("seed {}, {} kills, {:.0?}: {verdict:?}", plan.seed, plan.faults, started.elapsed());
    verdict.assert_exactly_once_despite_crashes();
}

#[test]
#[ignore = "long; run scripts/soak"]
fn two_hundred_power_cuts() {
    let db = oracle::database();
    let verdict = crashes::crashing(Plan::new(40_000, 200), &db, &db.url(), &["power-loss"]);
    println!("{verdict:?}");
    verdict.assert_exactly_once_despite_crashes();
}

#[test]
#[ignore = "long; run scripts/soak"]
fn a_backlog_of_five_million_events() {
    let (events, db) = (setting("HOOKMOOR_EVENTS", 5_000_000), Postgres::start());
    let other = "[handlers.other]\nsource = 'github'\nevents = ['*']\nmodule = 'builtin:sql'\nsettings.statement = 'INSERT INTO seen VALUES ($2)'";
    let mut engine = Engine::start(&db.url(), &[GUEST, other].concat());
    engine.cli(&["pause", "guest"]);
    for fifth in 0..5 {
        let acks = rate(events / 5, || {
            pour(&engine, events / 5, |number| {
                // It does not compress, so that five million fill over 10 GB.
                let padding: String =
                    std::iter::repeat_with(fastrand::alphanumeric).take(1_500).collect();
                Webhook::stripe(json!({ "id": format!("evt_{fifth}_{number}"), "type": "test", "steps": [queue_effect()], "padding": padding }).to_string())
            });
        });
        println!(
            "{} waiting: {acks:.0} acks/s, peak memory {:?} MiB",
            engine.status()["pending"],
            engine.peak_memory()
        );
    }

    let inbox = std::fs::metadata(engine.path("data/inbox.redb")).unwrap();
    let restarts = (0..5).map(|number| {
        engine.kill();
        let started = Instant::now();
        engine.restart();
        engine.accept([plain(&format!("evt_restart_{number}"))]);
        started.elapsed()
    });
    let on_disk = bytesize::ByteSize(std::os::unix::fs::MetadataExt::blocks(&inbox) * 512);
    println!(
        "from start to first ack after SIGKILL, with {on_disk} on disk: {}",
        summary(restarts.collect())
    );

    let (mut waits, drained) = (Vec::new(), AtomicBool::new(false));
    engine.cli(&["resume", "guest"]);
    let rows = rate(events, || {
        thread::scope(|scope| {
            let drain = scope.spawn(|| (engine.until_idle(), drained.store(true, SeqCst)));
            while !drained.load(SeqCst) && !drain.is_finished() {
                let (started, id) = (Instant::now(), waits.len().to_string());
                engine.accept([Webhook::github("test", &id, "{}")]);
                db.until(&format!("SELECT true FROM seen WHERE id = '{id}'"));
                waits.push(started.elapsed());
                thread::sleep(Duration::from_millis(200));
            }
        });
    });
    println!("drained at {rows:.0} rows/s, peak memory {:?} MiB", engine.peak_memory());
    println!("another source meanwhile, from request to row: {}", summary(waits));
    assert_eq!(
        db.run("SELECT count(*), count(DISTINCT id) FROM effects"),
        [format!("{0}|{0}", events + 5)]
    );
}

#[test]
#[ignore = "timed; run scripts/soak"]
fn hot_rows_against_uncontended_ones() {
    const EVENTS: u64 = 20_000;
    let rates = [false, true].map(|contended| {
        let db = Postgres::start();
        db.run(&format!(
            "{}; INSERT INTO hot SELECT generate_series(2000, 99999), 0; ANALYZE hot",
            contention::HOT_ROWS
        ));
        let engine = Engine::start(&db.url(), &contention::config());
        let rate = rate(EVENTS, || {
            pour(&engine, EVENTS, |number| {
                let (id, at) = (format!("evt_{number}"), usize::try_from(number).unwrap());
                let (a, b) = if contended { (at % 5, (at + 1) % 5) } else { (4 * at, 4 * at + 1) };
                contention::bump(&id, [a, b], if contended { [b, a] } else { [a + 2, b + 2] }, None)
            });
            assert_eq!(engine.until_idle()["dead"], 0);
        });
        assert_eq!(db.number("SELECT sum(n) FROM hot"), 4 * EVENTS);
        rate
    });
    println!(
        "uncontended {:.0} events/s, on five hot rows {:.0}: {:.0}%",
        rates[0],
        rates[1],
        100.0 * rates[1] / rates[0]
    );
}

#[test]
#[ignore = "timed; run scripts/soak"]
fn a_good_handlers_pace_beside_a_bad_one() {
    const EVENTS: u64 = 120_000;
    let bad = "[handlers.bad]\nsource = 'github'\nevents = ['*']\nmodule = 'guest.wasm'\n";
    let steps = [
        json!({ "log": "behaves" }),
        json!("loop"),
        json!("sleep"),
        json!("eat_memory"),
        json!("flood_logs"),
        json!("queue_endless_rows"),
        execute("SELECT pg_sleep(3600)"),
    ];
    for step in steps {
        let db = Postgres::start();
        let engine = Engine::start(&db.url(), &[GUEST, bad].concat());
        engine.accept(
            ids(200)
                .iter()
                .map(|id| Webhook::github("test", id, json!({ "steps": [step] }).to_string())),
        );
        let rows = rate(EVENTS, || {
            pour(&engine, EVENTS, |number| plain(&format!("evt_{number}")));
            db.until(&format!("SELECT count(*) = {EVENTS} FROM effects"));
        });
        println!("beside {step}: {rows:.0} rows/s, peak memory {:?} MiB", engine.peak_memory());
    }
}

#[test]
#[ignore = "timed; run scripts/soak"]
fn a_deploy_every_100_ms_under_load() {
    const EVENTS: u64 = 200_000;
    let db = Postgres::start();
    let (engine, started, mut deploys) =
        (Engine::start(&db.url(), GUEST), Instant::now(), Vec::new());
    thread::scope(|scope| {
        let load = scope.spawn(|| pour(&engine, EVENTS, |number| plain(&format!("evt_{number}"))));
        for (turn, letter) in
            (1..).zip(['b', 'c', 'a'].into_iter().cycle()).take_while(|_| !load.is_finished())
        {
            let (sent, upload) = (
                Instant::now(),
                Webhook::unsigned("/api/handlers/guest/module", guest_version(letter)),
            );
            assert_eq!(engine.api(Webhook { method: "PUT".into(), ..upload }).status, 200);
            deploys.push(sent.elapsed());
            thread::sleep((Duration::from_millis(100) * turn).saturating_sub(started.elapsed()));
        }
    });
    println!("in {:.1?}, deploys took: {}", started.elapsed(), summary(deploys));
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(
        db.run("SELECT count(*), count(DISTINCT id), count(DISTINCT note) FROM effects"),
        [format!("{EVENTS}|{EVENTS}|3")]
    );
}
