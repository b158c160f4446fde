//! The shared inbox's figures. `scripts/soak cluster` prints them.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::load::{SENDERS, Targets, cpu_time, setting, under_load};
use crate::harness::script::{GUEST, event, execute, plain};
use crate::promises::oracle::Plan;

fn quiet(mut project: Project) -> Project {
    project.env.push(("RUST_LOG".into(), "warn".into()));
    project
}

#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_oracle() {
    let verdict = oracle::suffer(Plan::new(setting("HOOKMOOR_EVENTS", 200_000), 12));
    println!("{verdict:?}");
    verdict.assert_exactly_once();
}

#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_changes_reach_every_node_within_two_seconds() {
    let (db, mut targets) = (Postgres::start(), Targets::default());
    let [first, others @ ..] =
        [0, 1, 2].map(|it| quiet(node(&db, &format!("n{it}"), GUEST)).start());
    first.write("next.wasm", guest_version('b'));
    first.accept([plain("replayed")]);
    first.until_idle();
    let seen = |status: Value| ["version", "paused"].map(|it| status["handlers"][0][it].clone());
    let acks = under_load(&others[0], store::load(), store::fresh, || {
        for command in [
            "handler deploy guest next.wasm",
            "handler rollback guest",
            "pause guest",
            "resume guest",
            "replay replayed",
        ] {
            targets.time(command, Duration::from_secs(2), || {
                first.cli(&command.split(' ').collect::<Vec<_>>());
                let wanted = seen(first.status());
                for other in &others {
                    until(command, || seen(other.status()) == wanted);
                }
            });
        }
    });
    println!("meanwhile: {acks}");
    assert_eq!(db.effects(), ["replayed"; 2]);
}

/// The node is in the middle of a transaction in the handler's database.
#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_moves_a_lost_nodes_work_within_fifteen_seconds() {
    let mut targets = Targets::default();
    for (fate, signal) in [("killed", Signal::KILL), ("frozen", Signal::STOP)] {
        let db = Postgres::start();
        let lost = node(&db, "lost", GUEST).start();
        let heir = node(&db, "heir", GUEST).start();
        db.run("CREATE TABLE gate ()");
        db.run("BEGIN; LOCK gate");
        heir.signal(Signal::STOP);
        lost.accept([event("evt_1", &[execute("SELECT FROM gate"), script::queue_effect()])]);
        db.until("SELECT bool_or(NOT granted) FROM pg_locks");
        lost.signal(signal);
        db.run("COMMIT");
        heir.signal(Signal::CONT);
        targets.time(&format!("a {fate} node's work"), Duration::from_secs(15), || {
            until("its work to move", || db.effects() == ["evt_1"]);
        });
    }
}

#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_claims_as_fast_with_five_million_done_events() {
    const BACKLOG: usize = 320 * SENDERS;
    let db = Postgres::start();
    let engine = quiet(node(&db, "n0", GUEST)).start();
    let drain = || {
        engine.cli(&["pause", "guest"]);
        thread::scope(|scope| {
            for _ in 0..SENDERS {
                scope.spawn(|| engine.accept((0..BACKLOG / SENDERS).map(|_| store::fresh())));
            }
        });
        let started = Instant::now();
        engine.cli(&["resume", "guest"]);
        until("the backlog to drain", || engine.status()["pending"] == 0);
        BACKLOG as u128 * 1_000 / started.elapsed().as_millis()
    };
    let slowest = || {
        let rates = [(); 3].map(|()| drain());
        println!(
            "{} events stored; backlogs drained at {rates:?} a second",
            engine.status()["events"]
        );
        rates.into_iter().min().unwrap()
    };
    let with_few = slowest();

    // Copies of the first event's rows, with numbers and keys of their own.
    db.run(&format!(
        "SET search_path = hookmoor_inbox;
         CREATE TEMP VIEW numbers AS SELECT 1000000 + n AS n FROM generate_series(1, {count}::int8) n;
         INSERT INTO events SELECT n, received_at, source, n, handlers, states, kind, record FROM numbers, events WHERE seq = 1;
         INSERT INTO requests SELECT n, ARRAY[n], '' FROM numbers;
         INSERT INTO keys SELECT hashint8extended(n, 0), n, 0, n FROM numbers ORDER BY 1;
         INSERT INTO tallies VALUES (0, {count}, -1);
         SELECT setval('event_numbers', 1000000 + {count}), setval('request_numbers', 1000000 + {count})",
        count = store::size()
    ));
    db.run("VACUUM ANALYZE");
    db.run("CHECKPOINT");
    let with_many = slowest();
    for command in ["status", "events", "events --state pending", "events --type nothing", "dead"] {
        let started = Instant::now();
        engine.cli(&command.split(' ').collect::<Vec<_>>());
        println!("{command}: {:.1?}", started.elapsed());
    }
    assert!(with_many > with_few * 3 / 4);
}

/// It moves retention's clock, so a `HOOKMOOR_BINARY` must have the `faults` feature.
#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_tables_level_off_under_retention() {
    let db = Postgres::start();
    // Days and minutes become seconds: events go after 3, and autovacuum comes every 2.
    db.run("ALTER SYSTEM SET autovacuum_naptime = 2");
    db.run("SELECT pg_reload_conf()");
    let source =
        format!("provider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\nretention = '35d 3s'");
    let project = quiet(node(&db, "n0", &format!("{GUEST}\n[sources.stripe]\n{source}")));
    project.days_later(35);
    let engine = project.start();
    let rounds = usize::try_from(setting("HOOKMOOR_ROUNDS", 12)).unwrap();
    let round = |_| {
        let rest = || thread::sleep(Duration::from_secs(6));
        let (acks, status) = (under_load(&engine, 1_000, store::fresh, rest), engine.status());
        let bytes = status["file_bytes"].as_u64().unwrap();
        println!("{acks}: {} events in {} KiB", status["events"], bytes >> 10);
        bytes
    };
    let sizes: Vec<u64> = (0..rounds).map(round).collect();
    let [early, late] =
        [&sizes[..rounds / 2], &sizes[rounds / 2..]].map(|it| *it.iter().max().unwrap());
    assert!(late < early * 5 / 4, "{sizes:?}");
}

/// Of a Postgres that holds only the inbox, for events that each have one delivery.
#[test]
#[ignore = "long; run scripts/soak"]
fn cluster_costs_for_each_event() {
    const HANDLER: &str =
        "[handlers.payments]\nsource = 'stripe'\nevents = ['*']\nmodule = 'builtin:stripe'";
    for (connections, events) in [(1, 3_000), (64, 100_000)] {
        let (inbox, db) = (Postgres::empty(), Postgres::start());
        let engine = quiet(node_at(&inbox.url(), &db.url(), "n0", HANDLER)).start();
        let spent = || {
            let wal = inbox.number("SELECT (pg_current_wal_insert_lsn() - '0/0')::int8");
            let stored = engine.status()["file_bytes"].as_u64().unwrap();
            let [postgres, node] = [cpu_of(&inbox), engine.cpu_time()].map(|it| it.as_micros());
            [postgres, node, wal.into(), stored.into()]
        };
        let before = spent();
        let [connections, count, address] = [
            connections.to_string(),
            events.to_string(),
            format!("http://{}/webhooks/stripe", engine.intake),
        ];
        let args = [
            "bench",
            "--json",
            "--against",
            &address,
            "--connections",
            &connections,
            "--events",
            &count,
        ];
        let bench = engine.command(&args).env("WEBHOOK_SECRET", STRIPE_SECRET).output().unwrap();
        assert!(bench.status.success(), "{bench:?}");
        assert_eq!(engine.until_idle()["events"], json!(events));
        let after = spent();
        let [postgres, node, wal, stored] =
            std::array::from_fn(|it| (after[it] - before[it]) / events);
        print!("{}", String::from_utf8_lossy(&bench.stdout));
        println!(
            "  each: {postgres} µs of Postgres, {node} µs of the node, {wal} bytes of WAL, {stored} stored"
        );
    }
}

fn cpu_of(db: &Postgres) -> Duration {
    let pid_file = std::fs::read_to_string(db.server.cluster().join("postmaster.pid")).unwrap();
    let pids = db.run("SELECT pid FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'");
    let all = pids.iter().map(String::as_str).chain(pid_file.lines().next());
    all.map(|pid| cpu_time(pid.parse().unwrap())).sum()
}
