//! What upkeep costs senders, and whether pruning keeps up. `scripts/soak upkeep` prints the figures.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::load::{Targets, under_load};
use crate::harness::*;

const P99: Duration = Duration::from_millis(100);

/// `HOOKMOOR_ONLY` picks one command.
#[test]
#[ignore = "long; run scripts/soak"]
fn upkeep_with_five_million_events() {
    let (db, mut targets) = (Postgres::start(), Targets::default());
    let mut engine = store::filled(&db);
    let text = format!("ada.{}@example.com", unix_now());
    let id = format!("private_{}", unix_now());
    engine.accept([Webhook::stripe_event(&id, "test", 1, &json!({ "to": text }))]);
    let rest = || thread::sleep(Duration::from_secs(3));
    println!("no upkeep: {}", under_load(&engine, store::load(), store::fresh, rest));

    let only = std::env::var("HOOKMOOR_ONLY").unwrap_or_default();
    let commands: [(&[&str], _); 4] = [
        (&["backup", "backup"], "backed up"),
        (&["compact"], "now takes"),
        (&["erase", "--containing", &text], "erased 1 event"),
        (&["verify"], "found 0 problems"),
    ];
    for (command, result) in commands.into_iter().filter(|it| it.0[0].starts_with(&only)) {
        engine.until_idle();
        let work = || assert_contains(engine.cli(command), result);
        let acks = under_load(&engine, store::load(), store::fresh, work);
        println!("{}: {acks}\n  {}", command[0], store::describe(&engine));
        targets.hold(&format!("the p99 during {}", command[0]), acks.at(990), P99);
    }
    println!("at most {:?} MiB of memory", engine.peak_memory());
    engine.terminate();
    if engine.path("backup").exists() {
        restore_and_prune(&db, engine.path("backup").to_str().unwrap());
    }
}

/// On a copy, so that the store loses nothing.
fn restore_and_prune(db: &Postgres, backup: &str) {
    let (project, started) = (store::project(db, "1s"), Instant::now());
    project.cli(&["restore", backup]);
    println!("restore: {:.1?}", started.elapsed());
    let engine = project.start();
    let live = || engine.status()["live_bytes"].as_u64().unwrap();
    let before = live();
    let rest = || thread::sleep(Duration::from_secs(10));
    let acks = under_load(&engine, store::load(), store::fresh, rest);
    println!("pruning a backlog: {acks}\n  {}", store::describe(&engine));
    assert!(live() < before, "pruning must outpace intake");
}

/// It moves retention's clock, so a `HOOKMOOR_BINARY` must have the `faults` feature.
#[test]
#[ignore = "long; run scripts/soak"]
fn upkeep_levels_the_file_off_under_full_load() {
    let db = Postgres::start();
    // So that bodies, records and keys all go after 5 seconds.
    let project = store::project(&db, "35d 5s");
    project.days_later(35);
    let engine = project.start();
    let stored = [(); 6].map(|()| {
        let acks = under_load(&engine, 0, store::fresh, || thread::sleep(Duration::from_secs(8)));
        println!("pruning: {acks}\n  {}", store::describe(&engine));
        engine.status()["events"].as_u64().unwrap()
    });
    assert!(stored[5] < 3 * stored[0].max(stored[1]) / 2, "{stored:?}");
}
