//! What upkeep costs senders, and whether pruning keeps up. `scripts/soak upkeep` prints the figures.
//!
//! `HOOKMOOR_STORE` names a data folder to use, top up and keep, so that a rerun need not build one.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::support::*;
use crate::harness::script::GUEST;
use crate::harness::*;

const SENDERS: usize = 64;

fn start(db: &Postgres, retention: &str) -> Project {
    // Under a name of its own, or the empty Postgres would pass for one that has lost every commit.
    let name = format!("run{}", unix_now());
    let database = format!("database = '{name}'\n[databases.{name}]\nurl.env = 'DATABASE_URL'");
    let source = stripe(&format!("retention = '{retention}'"));
    let mut project = Project::new(&db.url(), &[&source, GUEST, &database].concat());
    project.env.push(("RUST_LOG".into(), "warn".into()));
    project
}

fn fresh() -> Webhook {
    let padding: String = std::iter::repeat_with(fastrand::alphanumeric).take(800).collect();
    let object = json!({ "id": format!("key_{}", fastrand::u32(..)), "padding": padding });
    Webhook::stripe_event(&format!("evt_{}", fastrand::u64(..)), "test", 1, &object)
}

/// Does `work` while each sender posts as fast as it is answered, and prints how long they waited.
fn under_full_load(engine: &Engine, what: &str, work: impl FnOnce()) {
    let (stop, started) = (AtomicBool::new(false), Instant::now());
    let send = || {
        let (mut connection, mut waits) = (engine.connect(), Vec::new());
        while !stop.load(SeqCst) {
            let (webhook, sent) = (fresh(), Instant::now());
            assert_eq!(connection.send(&webhook).unwrap().status, 200);
            waits.push(sent.elapsed());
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
    let (took, at) = (started.elapsed(), |share: usize| waits[(waits.len() - 1) * share / 1_000]);
    println!(
        "{what}: {took:.1?} at {} acks/s; p50 {:.1?}, p99 {:.1?}, p99.9 {:.1?}, worst {:.1?}",
        waits.len() as u128 * 1_000 / took.as_millis(),
        at(500),
        at(990),
        at(999),
        at(1_000),
    );
}

fn stored(engine: &Engine) -> u64 {
    engine.status()["events"].as_u64().unwrap()
}

fn print_size(engine: &Engine) {
    let status = engine.status();
    let [file, live] = ["file_bytes", "live_bytes"].map(|it| status[it].as_u64().unwrap() >> 20);
    println!(
        "  {} events, {} pending, file {file} MiB, live {live} MiB",
        status["events"], status["pending"]
    );
}

/// `HOOKMOOR_ONLY` picks one command.
#[test]
#[ignore = "long; run scripts/soak"]
fn upkeep_with_five_million_events() {
    let events = std::env::var("HOOKMOOR_EVENTS").map_or(5_000_000, |it| it.parse().unwrap());
    let db = Postgres::start();
    let project = start(&db, "forever");
    if let Some(kept) = std::env::var_os("HOOKMOOR_STORE") {
        std::fs::create_dir_all(&kept).unwrap();
        std::os::unix::fs::symlink(kept, project.path("data")).unwrap();
    }
    let mut engine = project.start();
    under_full_load(&engine, "no upkeep", || {
        thread::sleep(Duration::from_secs(5));
        while stored(&engine) < events {
            thread::sleep(Duration::from_secs(1));
        }
    });
    let text = format!("ada.{}@example.com", unix_now());
    engine.accept([Webhook::stripe_event(
        &format!("evt_{}", unix_now()),
        "test",
        1,
        &json!({ "to": text }),
    )]);

    let only = std::env::var("HOOKMOOR_ONLY").unwrap_or_default();
    let commands: [&[&str]; 4] =
        [&["backup", "backup"], &["compact"], &["erase", "--containing", &text], &["verify"]];
    for command in commands.into_iter().filter(|command| command[0].starts_with(&only)) {
        engine.until_idle();
        print_size(&engine);
        under_full_load(&engine, command[0], || print!("  {}", engine.cli(command)));
    }
    println!("  at most {:?} MiB of memory", engine.peak_memory());
    engine.terminate();
    if !engine.path("backup").exists() {
        return;
    }

    // On the restored copy, so that a store that is to be kept loses nothing.
    let (project, started) = (start(&db, "1d"), Instant::now());
    project.cli(&["restore", engine.path("backup").to_str().unwrap()]);
    println!("restore: {:.1?}", started.elapsed());
    drop(engine);
    let engine = project.start();
    days_later(&engine, 40);
    print_size(&engine);
    under_full_load(&engine, "pruning a backlog", || thread::sleep(Duration::from_secs(20)));
    print_size(&engine);
}

#[test]
#[ignore = "long; run scripts/soak"]
fn upkeep_levels_the_file_off_under_full_load() {
    let db = Postgres::start();
    // So that bodies, records and keys all go after 15 seconds.
    let project = start(&db, "35d 15s");
    days_later(&project, 35);
    let engine = project.start();
    for _ in 0..8 {
        under_full_load(&engine, "pruning", || thread::sleep(Duration::from_secs(15)));
        print_size(&engine);
    }
}
