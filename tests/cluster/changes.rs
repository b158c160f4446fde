//! What is done on one node holds on all.

use serde_json::json;

use super::*;
use crate::harness::script::{GUEST, event, ids, plain};

#[test]
fn deploys_rollbacks_pauses_and_replays_reach_every_node() {
    let db = Postgres::start();
    let [first, second] = nodes(&db, GUEST);
    let until_runs = |engine: &Engine, version: &Value| {
        engine.until_status("the version", |status| status["handlers"][0]["version"] == *version);
    };
    let original = first.status()["handlers"][0]["version"].clone();
    first.write("next.wasm", guest_version('b'));
    let next = first.json(&["handler", "deploy", "guest", "next.wasm"])[0]["version"].clone();
    until_runs(&second, &next);

    let bare = node(&db, "bare", GUEST);
    std::fs::remove_file(bare.path("guest.wasm")).unwrap();
    let bare = bare.start();
    until_runs(&bare, &next);
    assert_eq!(bare.status()["handlers"][0]["refused"], Value::Null);
    bare.cli(&["handler", "rollback", "guest"]);
    until_runs(&first, &original);
    until_runs(&second, &original);

    second.cli(&["pause", "guest"]);
    first.accept(ids(300).iter().map(|id| plain(id)));
    assert_eq!((bare.status()["pending"].as_u64(), db.effects().len()), (Some(300), 0));
    bare.cli(&["resume", "guest"]);
    first.until_idle();
    bare.cli(&["replay", "--all"]);
    assert_eq!(
        db.run("SELECT count(*), count(DISTINCT id), max(note) FROM effects"),
        ["600|300|guest-version-a"]
    );
}

#[test]
fn status_shows_every_node_and_flags_the_one_whose_config_differs() {
    let db = Postgres::start();
    let [mut first, second, third] = nodes(&db, GUEST);
    second.configure(&node_config("n1", &format!("# A comment changes nothing.\n{GUEST}")));
    third.configure(&node_config("n2", &format!("{GUEST}\ntimeout = '3s'")));
    for node in [&second, &third] {
        node.cli(&["reload"]);
    }
    until("the flag", || nodes_that(&third, |it| it["config_differs"] == true) == ["n2"]);
    assert_contains(first.cli(&["status"]), "its config differs");
    assert_eq!(nodes_that(&second, |it| it["leads"] == true), ["n0"]);

    assert_eq!(third.post(&plain("forged").signed_by_stripe("wrong", unix_now())), 401);
    until("the refusal to be known", || !first.json(&["rejections"]).is_empty());
    assert_contains(first.cli_error(&["show", "forged"]), "was refused");

    first.terminate();
    assert_eq!(nodes_that(&second, |_| true), ["n1", "n2"]);
    until("a new leader", || nodes_that(&second, |it| it["leads"] == true).len() == 1);
}

#[test]
fn the_charts_and_the_gaps_are_those_of_all_nodes_together() {
    let db = Postgres::start();
    let worker = node(&db, "back", &format!("node.role = 'process'\n{GUEST}")).start();
    let [mut first, mut second] = nodes(&db, &format!("node.role = 'receive'\n{GUEST}"));
    first.accept([plain("evt_1"), plain("evt_2")]);
    second.accept([plain("evt_3")]);
    for node in [&first, &worker] {
        let charted = |field: &str| {
            let pulse: Value = serde_json::from_slice(&node.api_session()("pulse")).unwrap();
            pulse["points"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it[field].as_u64().unwrap())
                .sum::<u64>()
        };
        until("the charts", || [charted("received"), charted("finished")] == [3, 3]);
    }

    first.terminate();
    first.restart();
    first.until_live();
    assert_eq!(first.status()["not_listening"], json!([]));
    first.terminate();
    second.terminate();
    second.restart();
    let status = worker.until_status("the gap", |it| it["not_listening"] != json!([]));
    assert_eq!(status["not_listening"][0]["cause"], "stopped");
}

#[test]
fn a_file_moves_into_postgres_with_its_keys_and_its_unfinished_work() {
    let db = Postgres::start();
    db.run("CREATE TABLE divisor AS SELECT 0 AS n");
    let failing =
        event("dead", &[script::queue_effect(), script::execute("SELECT 1 / n FROM divisor")]);
    let mut file = Engine::start(&db.url(), &format!("[inbox]\n{GUEST}"));
    file.run_together("guest", [plain("done"), failing]);
    file.cli(&["pause", "guest"]);
    file.accept([plain("applied"), plain("waiting")]);
    file.cli(&["export", "inbox.jsonl"]);
    // The old engine goes on for a while, so the export is behind the ledger.
    file.accept([event("x", &[json!({ "skip": "no" })])]);
    file.cli(&["resume", "guest"]);
    file.until_idle();
    file.terminate();
    db.run("UPDATE divisor SET n = 1");

    let [first, second] = nodes(&db, GUEST);
    for node in [&first, &second] {
        node.cli(&["import", file.path("inbox.jsonl").to_str().unwrap()]);
    }
    second.accept([plain("done")]);
    let status = first.until_idle();
    assert_eq!((&status["events"], &status["dead"]), (&json!(4), &json!(1)));
    second.cli(&["retry", "--all"]);
    first.until_idle();
    assert_eq!(db.effects(), ["applied", "dead", "done", "waiting"]);
}
