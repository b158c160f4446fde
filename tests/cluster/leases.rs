//! Who runs what: duplicates, order, rates, and nodes that die or freeze.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::script::{GUEST, event, execute, ids, plain};

#[test]
fn copies_that_reach_every_node_at_once_are_one_event() {
    let db = Postgres::start();
    let nodes: [Engine; 3] = nodes(&db, GUEST);
    std::thread::scope(|scope| {
        for sender in 0..9 {
            let (node, mut ids) = (&nodes[sender % 3], ids(100));
            ids.rotate_left(sender / 3);
            scope.spawn(move || node.accept(ids.iter().map(|id| plain(id))));
        }
    });
    assert_eq!(nodes[0].until_idle()["events"], 100);
    assert_eq!(db.effects(), ids(100));
    assert!(
        nodes[1].json(&["events", "--limit", "100"]).iter().all(|event| event["duplicates"] == 8)
    );
}

#[test]
fn a_key_keeps_its_order_while_every_node_works() {
    let db = Postgres::start();
    db.run("CREATE TABLE ran (n serial, key text, id text, backend int DEFAULT pg_backend_pid())");
    let nodes: [Engine; 3] = nodes(&db, &format!("{GUEST}\nconcurrency = 1"));
    let (mut random, mut connections) =
        (fastrand::Rng::with_seed(3), nodes.each_ref().map(Engine::connect));
    for id in ids(1_200) {
        let key = format!("sub_{}", random.u8(..25));
        let mut steps = vec![
            json!({ "execute": ["INSERT INTO ran (key, id) VALUES ($1, $2)", [{ "text": key }, "id"]] }),
        ];
        steps.splice(..0, (random.u8(..40) == 0).then(|| execute("SELECT pg_sleep(0.05)")));
        let body = json!({ "id": id, "type": "test", "data": { "object": { "id": key } }, "steps": steps });
        assert_eq!(
            connections[random.usize(..3)].send(&Webhook::stripe(body.to_string())).unwrap().status,
            200
        );
    }
    nodes[2].until_idle();
    let sql = "SELECT count(*), count(*) FILTER (WHERE late), count(DISTINCT backend)
               FROM (SELECT backend, id < lag(id) OVER (PARTITION BY key ORDER BY n) AS late FROM ran) it";
    assert_eq!(db.run(sql), ["1200|0|3"]);
}

#[test]
fn a_rate_holds_for_all_nodes_together() {
    let db = Postgres::start();
    let nodes: [Engine; 3] = nodes(&db, &format!("{GUEST}\nrate = '20/s'"));
    let started = std::time::Instant::now();
    nodes[0].accept(ids(31).iter().map(|id| plain(id)));
    nodes[1].until_idle();
    assert!(started.elapsed().as_millis() >= 1_500, "a rate is a bound on any machine");
}

/// One event is stuck in a call from `frozen`, and another in a call from `killed`.
#[test]
fn the_work_of_a_dead_or_frozen_node_moves_and_a_late_outcome_counts_for_nothing() {
    let (db, thawed) = (Postgres::start(), Arc::new(AtomicBool::new(false)));
    let (gate, calls) = (thawed.clone(), std::sync::atomic::AtomicUsize::new(0));
    let api = Mock::serve(move |_| {
        if calls.fetch_add(1, SeqCst) >= 2 {
            return Reply::new(200, "");
        }
        until("the thaw", || gate.load(SeqCst));
        Reply::new(400, "too late")
    });
    let config =
        format!("{GUEST}\nallow_hosts = '{}'\ntimeout = '5m'\nconcurrency = 1", api.address)
            .replace("attempts = 3", "attempts = 1");
    let [frozen, mut killed] = nodes(&db, &config);
    frozen.accept(
        ["a", "b"].map(|id| event(id, &[json!({ "get": api.url() }), script::queue_effect()])),
    );
    until("both calls", || api.asked().len() == 2);
    frozen.signal(Signal::STOP);
    killed.kill();

    let heir = node(&db, "heir", &config).start();
    heir.until_idle();
    until("the others to be missed", || {
        nodes_that(&heir, |it| it["alive"] == false) == ["n0", "n1"]
    });
    until("the lead to pass", || nodes_that(&heir, |it| it["leads"] == true) == ["heir"]);
    thawed.store(true, SeqCst);
    frozen.signal(Signal::CONT);
    frozen.until_logged(&["outlived its lease"]);
    assert_eq!(
        (heir.status()["dead"].as_u64(), db.effects()),
        (Some(0), vec!["a".to_owned(), "b".to_owned()])
    );
    assert!(["a", "b"].iter().all(|id| frozen.attempts(id).len() == 1));
}

#[test]
fn a_node_that_only_receives_wakes_one_that_only_processes() {
    let db = Postgres::start();
    let receiver = node(&db, "front", &format!("node.role = 'receive'\n{GUEST}")).start();
    receiver.accept([plain("early")]);
    assert_contains(receiver.cli(&["show", "early"]), "a node that processes");

    let worker = node(&db, "back", &format!("node.role = 'process'\n{GUEST}")).start();
    assert!(Connection::open(worker.intake).is_err());
    assert_eq!(worker.admin(&Webhook::get("/readyz")).status, 503);
    receiver.accept([plain("late")]);
    receiver.until_idle();
    assert_eq!(db.effects(), ["early", "late"]);
    assert!(worker.log().contains(r#""done""#) && !receiver.log().contains(r#""done""#));
    receiver.until_status("the worker's news", |status| status["databases"][0]["up"] == true);
    assert!(nodes_that(&worker, |it| it["config_differs"] == true).is_empty());
    db.until("SELECT count(*) = 2 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'");
}
