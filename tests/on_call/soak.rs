//! How quickly a large store answers. `scripts/soak on_call` runs it and prints the figures.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::support::*;
use crate::harness::load::{Targets, under_load};
use crate::harness::*;

const ANSWER: Duration = Duration::from_millis(100);

#[test]
#[ignore = "long; run scripts/soak"]
fn on_call_with_five_million_events() {
    let (db, mut targets) = (Postgres::start(), Targets::default());
    let mut engine = store::filled(&db);
    let middle = engine.show(&format!("evt_{}", store::size() / 2));

    let acks = under_load(&engine, store::load(), store::fresh, || {
        time_commands(&engine, &middle, &mut targets);
        time_pages(&engine, &middle, &mut targets);
    });
    println!("meanwhile: {acks}");

    let acks = under_load(&engine, store::load(), store::fresh, || {
        targets.time("retrying every dead letter", Duration::from_secs(10), || {
            let retried = engine.json(&["retry", "--all"]).remove(0);
            assert!(retried["retried"].as_u64() >= Some(store::size() / 50));
        });
    });
    let started = Instant::now();
    engine.until_idle();
    println!("meanwhile: {acks}\nthey had all run {:.1?} later", started.elapsed());

    time_body_search(&engine, &mut targets);
    engine.terminate();
}

fn time_commands(engine: &Engine, middle: &Value, targets: &mut Targets) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let [id, key, at] = ["id", "ordering_key", "received_at"].map(|field| text(&middle[field]));
    let cause = text(&engine.json(&["dead", "--by-cause"])[0]["cause"]);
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
        "rejections",
        "handler list",
        "replay --list",
    ] {
        timed(command, targets, || engine.json(&command.split(' ').collect::<Vec<_>>()).len());
    }
}

fn time_pages(engine: &Engine, middle: &Value, targets: &mut Targets) {
    timed("/metrics", targets, || engine.metrics().lines().count());
    let (mut get, id) = (engine.api_session(), middle["id"].as_str().unwrap());
    for (page, paths) in [
        ("overview", "status pulse?minutes=60 rejections"),
        ("event", &format!("status answer?id={id} events/{}/json", middle["seq"])),
        ("search", "status events?type=rare.*"),
        ("dead letters", "status dead"),
        ("rejections", "status rejections"),
        ("handlers", "status handlers"),
    ] {
        let answers =
            || paths.split(' ').map(|path| assert!(!get(path).starts_with(b"{\"error"))).count();
        timed(&format!("the dashboard's {page} page"), targets, answers);
    }
}

fn time_body_search(engine: &Engine, targets: &mut Targets) {
    let search =
        |text| engine.api_stream(Webhook::get(&format!("/api/events/stream?containing={text}")));
    targets.time("a body search's first match", ANSWER, || {
        assert_contains(search("padding").next().unwrap(), "received_at");
    });

    let rest = || {
        until("the engine to rest", || {
            let before = engine.cpu_time();
            std::thread::sleep(Duration::from_millis(200));
            engine.cpu_time() < before + Duration::from_millis(30)
        });
    };
    // After a start, retention reads every record once.
    rest();
    let mut endless = search("nowhere.to.be.found");
    endless.next().unwrap();
    drop(endless);
    targets.time("coming to rest after a search is cancelled", Duration::from_secs(1), rest);

    let started = Instant::now();
    assert_eq!(listed(engine, &["events", "--containing", "\"evt_7\""]), "evt_7");
    println!("searching every body took {:.1?}", started.elapsed());
}

/// The worst of 15 tries is held against the target.
fn timed(what: &str, targets: &mut Targets, mut work: impl FnMut() -> usize) {
    let mut lines = 0;
    let mut times = [(); 15].map(|()| {
        let started = Instant::now();
        lines = work();
        started.elapsed()
    });
    let first = times[0];
    times.sort();
    let (median, worst) = (times[7], times[14]);
    println!(
        "{first:>8.1?} first {median:>8.1?} median {worst:>8.1?} worst {lines:>4} lines  {what}"
    );
    targets.hold(what, worst, ANSWER);
}
