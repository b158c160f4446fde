//! How quickly a large store answers. `scripts/soak on_call` runs it and prints the figures.
//!
//! `HOOKMOOR_STORE` names a data folder to use, top up and keep, so that a rerun need not build one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

const SENDERS: u64 = 64;
/// The load while it is timed, in events a second.
const LOAD: u64 = 2_000;

/// One in 50 dies, of three causes. There are 40 common types and a rare one, and 5 events to a key.
fn made(number: u64, id: &str) -> Webhook {
    let mut random = fastrand::Rng::with_seed(number);
    let kind = match number % 100_003 {
        7 => "rare.thing".to_owned(),
        _ => format!("common.{}", random.u8(..40).min(random.u8(..40))),
    };
    let cause = ["no order", "no customer", "no price"][random.usize(..3)];
    let steps = if number % 50 == 1 {
        json!([{ "reject": format!("{cause} {number}") }])
    } else {
        json!([])
    };
    let padding: String = std::iter::repeat_with(|| random.alphanumeric()).take(800).collect();
    let object =
        json!({ "id": format!("key_{}_{}", number / 50_000, number % 10_000), "padding": padding });
    let event = json!({ "id": id, "type": kind, "steps": steps, "data": { "object": object } });
    Webhook::stripe(event.to_string())
}

fn start(db: &Postgres) -> Engine {
    // Under a name of its own, or the empty Postgres would pass for one that has lost every commit.
    let name = format!("run{}", unix_now());
    let config = format!(
        "[databases.{name}]\nurl = {{ env = 'DATABASE_URL' }}\n\
         [handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\ndatabase = '{name}'"
    );
    let mut project = Project::new(&db.url(), &config);
    project.env.push(("RUST_LOG".into(), "off".into()));
    if let Some(kept) = std::env::var_os("HOOKMOOR_STORE") {
        std::fs::create_dir_all(&kept).unwrap();
        std::os::unix::fs::symlink(kept, project.path("data")).unwrap();
    }
    project.start()
}

fn fill(engine: &Engine, events: u64) {
    let stored = engine.status()["events"].as_u64().unwrap();
    let (next, started) = (AtomicU64::new(stored), Instant::now());
    let numbers =
        || std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|&it| it < events);
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| engine.accept(numbers().map(|it| made(it, &format!("evt_{it}")))));
        }
    });
    let status = engine.until_idle();
    let added = events.saturating_sub(stored);
    println!(
        "added {added} in {:.0?}: {} events, {} dead",
        started.elapsed(),
        status["events"],
        status["dead"]
    );
}

fn under_load(engine: &Engine, work: impl FnOnce()) {
    const CONNECTIONS: u64 = 16;
    let (started, done, sent) = (Instant::now(), AtomicBool::new(false), AtomicU64::new(0));
    let next = || {
        let number = sent.fetch_add(1, SeqCst);
        thread::sleep(
            Duration::from_micros(number * 1_000_000 / LOAD).saturating_sub(started.elapsed()),
        );
        (!done.load(SeqCst)).then(|| made(number * 2, &format!("load_{}", fastrand::u64(..))))
    };
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| engine.accept(std::iter::from_fn(next)));
        }
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, SeqCst);
        worked.unwrap();
    });
    println!(
        "under a load of {} events/s",
        u128::from(sent.load(SeqCst)) * 1_000 / started.elapsed().as_millis()
    );
}

fn timed(what: &str, mut work: impl FnMut() -> usize) {
    let (mut times, mut results) = (Vec::new(), 0);
    for _ in 0..15 {
        let started = Instant::now();
        results = work();
        times.push(started.elapsed());
    }
    let first = times[0];
    times.sort();
    println!(
        "{first:>8.1?} first {:>8.1?} median {:>8.1?} worst {results:>4} lines  {what}",
        times[7], times[14]
    );
}

#[test]
#[ignore = "long; run scripts/soak"]
fn on_call_with_five_million_events() {
    let events = std::env::var("HOOKMOOR_EVENTS").map_or(5_000_000, |it| it.parse().unwrap());
    let db = Postgres::start();
    let mut engine = start(&db);
    fill(&engine, events);
    let middle = engine.show(&format!("evt_{}", events / 2));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let [id, key, at] = ["id", "ordering_key", "received_at"].map(|field| text(&middle[field]));
    let cause = text(&engine.json(&["dead", "--by-cause"])[0]["cause"]);

    under_load(&engine, || {
        for command in [
            "status",
            &format!("show {id}"),
            "events",
            "events --type rare.*",
            "events --type nothing",
            "events --source github",
            "events --state skipped --handler guest",
            "events --state dead --type rare.*",
            "events --state pending --type common.39",
            &format!("events --type common.39 --until {at}"),
            &format!("events --ordering-key {key}"),
            "events --ordering-key nothing",
            &format!("events --cause {cause}"),
            "dead --by-cause",
            "dead",
        ] {
            timed(command, || engine.json(&command.split(' ').collect::<Vec<_>>()).len());
        }
        let mut get = engine.api_session();
        for (page, paths) in [
            ("overview", "status pulse?minutes=60 rejections".to_owned()),
            ("event", format!("status answer?id={id} events/{}/json", middle["seq"])),
            ("search", "status events?type=rare.*".to_owned()),
            ("dead letters", "status dead".to_owned()),
            ("handlers", "status handlers".to_owned()),
        ] {
            let answers = || {
                paths.split(' ').map(|path| assert!(!get(path).starts_with(b"{\"error"))).count()
            };
            timed(&format!("the dashboard's {page} page"), answers);
        }
    });

    under_load(&engine, || {
        let started = Instant::now();
        let retried = engine.json(&["retry", "--all"]).remove(0);
        println!("retrying {} dead letters took {:.1?}", retried["retried"], started.elapsed());
        assert!(retried["retried"].as_u64() >= Some(events / 50));
    });
    let started = Instant::now();
    engine.until_idle();
    println!("they had all run {:.1?} later", started.elapsed());

    let started = Instant::now();
    assert_eq!(listed(&engine, &["events", "--containing", "\"evt_7\""]), "evt_7");
    println!("searching every body took {:.1?}", started.elapsed());
    engine.terminate();
}
