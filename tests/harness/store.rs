//! The large store that the long runs share. It is filled once, and kept.
//!
//! `HOOKMOOR_EVENTS` is its size, and `HOOKMOOR_STORE` its folder in place of `target/store`.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use super::load::{SENDERS, setting};
use super::{Engine, Postgres, Project, STRIPE_SECRET, Webhook, repository, unix_now};

const PADDING_BYTES: usize = 800;
/// Each event takes a stretch of it, which is cheaper than making its own.
static NOISE: LazyLock<String> =
    LazyLock::new(|| std::iter::repeat_with(fastrand::alphanumeric).take(8 << 20).collect());

pub fn size() -> u64 {
    setting("HOOKMOOR_EVENTS", 5_000_000)
}

/// The events a second that are sent while something is timed. With 0, as many as are taken.
pub fn load() -> u64 {
    setting("HOOKMOOR_LOAD", 2_000)
}

/// About 1 KB. One in 50 dies, of three causes. There are 40 common types and a rare one, and 5
/// events to a key.
fn made(number: u64, id: &str) -> Webhook {
    let mut random = fastrand::Rng::with_seed(number);
    let kind = match number % 100_003 {
        7 => "rare.thing".to_owned(),
        _ => format!("common.{}", random.u8(..40).min(random.u8(..40))),
    };
    let cause = ["no order", "no customer", "no price"][random.usize(..3)];
    let steps = if number % 50 == 1 {
        format!(r#"{{"reject":"{cause} {number}"}}"#)
    } else {
        String::new()
    };
    let key = format!("key_{}_{}", number / 50_000, number % 10_000);
    let padding = &NOISE[random.usize(..NOISE.len() - PADDING_BYTES)..][..PADDING_BYTES];
    Webhook::stripe(format!(
        r#"{{"id":"{id}","type":"{kind}","steps":[{steps}],"data":{{"object":{{"id":"{key}","padding":"{padding}"}}}}}}"#
    ))
}

/// A new event that does not die.
pub fn fresh() -> Webhook {
    let number = fastrand::u64(1 << 40..1 << 62);
    made(number * 2, &format!("load_{number}"))
}

/// With an empty data folder.
pub fn project(db: &Postgres, retention: &str) -> Project {
    // Under a name of its own, or the empty Postgres would pass for one that has lost every commit.
    let name = format!("run{}", unix_now());
    let config = format!(
        "[databases.{name}]\nurl.env = 'DATABASE_URL'\n\
         [sources.stripe]\nprovider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\nretention = '{retention}'\n\
         [handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\ndatabase = '{name}'"
    );
    let mut project = Project::new(&db.url(), &config);
    project.env.push(("RUST_LOG".into(), "off".into()));
    project
}

/// An idle engine that has at least [`size`] events, named `evt_0` and so on.
pub fn filled(db: &Postgres) -> Engine {
    let project = project(db, "forever");
    let kept = std::env::var_os("HOOKMOOR_STORE")
        .map_or_else(|| repository().join("target/store"), Into::into);
    std::fs::create_dir_all(&kept).unwrap();
    std::os::unix::fs::symlink(kept, project.path("data")).unwrap();
    let (engine, size, started) = (project.start(), size(), Instant::now());

    let next = AtomicU64::new(engine.status()["events"].as_u64().unwrap());
    let numbers =
        || std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|&it| it < size);
    std::thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| engine.accept(numbers().map(|it| made(it, &format!("evt_{it}")))));
        }
    });
    engine.until_idle();
    println!("filling the store took {:.0?}: {}", started.elapsed(), describe(&engine));
    engine
}

pub fn describe(engine: &Engine) -> String {
    let status = engine.status();
    let [events, pending, dead, file, live] =
        ["events", "pending", "dead", "file_bytes", "live_bytes"]
            .map(|field| status[field].as_u64().unwrap());
    let (file, live) = (file >> 20, live >> 20);
    format!("{events} events, {pending} pending, {dead} dead, file {file} MiB, live {live} MiB")
}
