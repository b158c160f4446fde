//! Outside calls: where they may go, what is added, and what follows when a target is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::harness::script::{event, ids, queue_effect};

const TOKEN: &str = "a-token-that-only-the-engine-has";

fn call(method: &str, url: &str) -> Value {
    json!({ "call": [method, url] })
}

fn get(id: &str, url: &str) -> Webhook {
    event(id, &[json!({ "get": url }), queue_effect()])
}

fn allowing(mock: &Mock) -> String {
    guest_with(&format!("allow_hosts = ['{}']", mock.address))
}

#[test]
fn a_refused_call_names_the_line_that_would_allow_it() {
    let (db, api) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "")));
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([get("evt_1", &api.url())]);
    engine.until_state("evt_1", "dead");
    assert!(api.asked().is_empty());

    let line = format!("allow_hosts = [\"{}\"]", api.url());
    assert_contains(engine.last_reason("evt_1"), &format!("`{line}` under [handlers.guest]"));
    engine.configure(&guest_with(&line));
    engine.cli(&["reload"]);
    engine.cli(&["retry", "evt_1"]);
    engine.until_state("evt_1", "done");
    assert_eq!((api.asked().len(), db.effects().len()), (1, 1));
}

#[test]
fn redirects_stay_among_listed_hosts_and_credentials_stay_with_the_first() {
    let db = Postgres::start();
    let [listed, unlisted] = [(); 2].map(|()| Mock::serve(|_| Reply::new(200, "arrived")));
    let api = Mock::serve(|asked| match asked.target.split_once('?') {
        Some((status, to)) => {
            Reply::new(status[1..].parse().unwrap(), "moved").with("location", to)
        }
        None if asked.target == "/loop" => Reply::new(302, "").with("location", "/loop"),
        None => Reply::new(200, format!("you sent {}", asked.header("authorization").unwrap())),
    });
    let config = format!("{}\ncredentials.'{}'.bearer = '{TOKEN}'", allowing(&listed), api.address);
    let engine = Engine::start(&db.url(), &config);
    let calls = [
        ("echo", "GET", "/302?/echo".to_owned()),
        ("listed", "POST", format!("/307?{}", listed.url())),
        ("post", "POST", format!("/302?{}", listed.url())),
        ("unlisted", "GET", format!("/302?{}", unlisted.url())),
        ("loop", "GET", "/loop".to_owned()),
    ];
    engine.accept(calls.map(|(id, method, path)| event(id, &[call(method, &(api.url() + &path))])));
    engine.until_idle();

    let hidden = format!("echo|200 you sent Bearer {}", "*".repeat(TOKEN.len()));
    assert_eq!(
        db.run("SELECT * FROM seen ORDER BY id"),
        [&hidden, "listed|200 arrived", "post|302 moved"]
    );
    assert!(
        api.asked().iter().all(|it| it.header("authorization") == Some(&format!("Bearer {TOKEN}")))
    );
    let onward = listed.asked();
    assert_eq!(
        (onward.len(), &*onward[0].method, onward[0].header("authorization")),
        (1, "POST", None)
    );
    assert!(unlisted.asked().is_empty());
    assert_contains(
        engine.last_reason("unlisted"),
        &format!("a call to {} was refused", unlisted.url()),
    );
    assert_contains(engine.last_reason("loop"), "redirected over 5 times");
    assert!(!engine.log().contains(TOKEN));
}

#[test]
fn an_answer_past_the_size_limit_fails_its_event() {
    let (db, api) = (Postgres::start(), Mock::serve(|_| Reply::new(200, vec![b'x'; 65 << 20])));
    let engine = Engine::start(&db.url(), &allowing(&api).replace("attempts = 3", "attempts = 1"));
    engine.accept([get("evt_1", &api.url())]);
    engine.until_state("evt_1", "dead");
    assert_contains(engine.last_reason("evt_1"), "over 64 MiB");
}

#[test]
fn calls_run_side_by_side_with_no_transaction_open_and_within_a_time_limit() {
    let (db, open) = (Postgres::start(), Arc::new(AtomicBool::new(false)));
    let gate = open.clone();
    let api = Mock::serve(move |_| {
        until("the gate", || gate.load(Ordering::SeqCst));
        Reply::new(200, "")
    });
    let engine = Engine::start(&db.url(), &format!("{}\ntimeout = '1m'", allowing(&api)));
    engine.accept(ids(4).iter().map(|id| get(id, &api.url())));
    until("four calls at once", || api.asked().len() == 4);
    assert_eq!(db.number("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '% guest' AND state = 'idle in transaction'"), 0);
    open.store(true, Ordering::SeqCst);
    engine.until_idle();

    open.store(false, Ordering::SeqCst);
    engine.configure(&format!("{}\ntimeout = '1s'", allowing(&api)));
    engine.cli(&["reload"]);
    engine.accept([get("late", &api.url())]);
    engine.until_status("the limit", |it| {
        it["handlers"].to_string().contains("did not answer within")
    });
    open.store(true, Ordering::SeqCst);
    engine.until_idle();
    assert_eq!(db.effects().len(), 5);
}

#[test]
fn an_event_that_the_ledger_has_makes_no_call_again() {
    let (db, api) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "")));
    let mut engine = Engine::start(&db.url(), &allowing(&api));
    for _ in 0..2 {
        engine.accept([get("evt_1", &api.url())]);
        engine.until_state("evt_1", "done");
        engine.kill();
        std::fs::remove_dir_all(engine.path("data")).unwrap();
        engine.restart();
    }
    assert_eq!((api.asked().len(), db.effects().len()), (1, 1));
}

#[test]
fn a_target_that_is_down_pauses_its_handler_and_spends_no_attempt() {
    let (db, well) = (Postgres::start(), Arc::new(AtomicBool::new(false)));
    let is_well = well.clone();
    let mut api = Mock::serve(move |_| {
        Reply::new(if is_well.load(Ordering::SeqCst) { 200 } else { 503 }, "")
    });
    api.stop();
    let engine = Engine::start(&db.url(), &allowing(&api).replace("attempts = 3", "attempts = 1"));
    let waits_for =
        |what: &str| engine.until_status(what, |it| it["handlers"].to_string().contains(what));
    engine.accept(ids(100).iter().map(|id| get(id, &api.url())));
    waits_for("cannot be reached");
    api.start();
    assert_eq!(waits_for("answered 503")["pending"], 100);
    assert!(api.asked().len() < 20, "it should only probe");

    well.store(true, Ordering::SeqCst);
    let status = engine.until_idle();
    assert_eq!((&status["dead"], &status["handlers"][0]["waiting_for"]), (&json!(0), &json!([])));
    assert_eq!(db.effects(), ids(100));
}

#[test]
fn an_event_that_its_target_chokes_on_dies_alone() {
    let db = Postgres::start();
    let api =
        Mock::serve(|asked| Reply::new(if asked.target == "/poison" { 502 } else { 200 }, ""));
    let engine = Engine::start(&db.url(), &allowing(&api));
    engine.accept([get("poison", &format!("{}/poison", api.url()))]);
    let mut sent = 0;
    until("the poison to die", || {
        sent += 1;
        engine.accept([get(&format!("evt_{sent}"), &api.url())]);
        engine.show("poison")["state"] == "dead"
    });
    assert_eq!((engine.until_idle()["dead"].as_u64(), db.effects().len()), (Some(1), sent));
    assert_contains(engine.last_reason("poison"), "502");
}

#[test]
fn bad_hosts_and_credentials_are_refused_at_load() {
    for (keys, advice) in [
        ("allow_hosts = ['*']", "write a host like"),
        ("allow_hosts = 'https://user:hunter22@a.test'", "write a host like"),
        ("credentials.'a.test' = {}", "give the host a `bearer`"),
        ("credentials.'a.test'.bearer = { env = 'NOT_SET' }", "`NOT_SET` is unset"),
        ("credentials.'a.test'.basic = 'hunter22'", "user:password"),
        ("credentials.'a.test'.sign = 'hunter22'", "openssl rand"),
        ("credentials.'a.test'.headers.x-key = \"hunter22\\nmore\"", "one line"),
        ("database = true", "or false for none"),
    ] {
        let error =
            Project::new("postgres://127.0.0.1:1/none", &guest_with(keys)).cli_error(&["serve"]);
        assert_contains(&error, advice);
        assert!(error.contains("hookmoor.toml, line") && !error.contains("hunter22"), "{error}");
    }
}

/// Case 28.
#[test]
fn a_list_that_was_cut_short_is_completed_or_fails_visibly() {
    let page = |numbers: std::ops::Range<u8>, has_more: bool| {
        let data: Vec<_> = numbers
            .map(|n| json!({ "id": format!("ent_{n}"), "lookup_key": format!("f{n}") }))
            .collect();
        json!({ "data": data, "has_more": has_more })
    };
    let api = Mock::serve(move |asked| {
        match asked.target.rsplit_once("customer=cus_1&starting_after=ent_") {
            Some((_, "9")) => Reply::new(200, page(10..11, true).to_string()),
            Some((_, "10")) => Reply::new(200, page(11..12, false).to_string()),
            _ => Reply::new(404, ""),
        }
    });
    let db = Postgres::start();
    db.run(
        "CREATE TABLE entitlements (customer text, feature text, PRIMARY KEY (customer, feature));
            INSERT INTO entitlements VALUES ('cus_1', 'f10'), ('cus_1', 'f11')",
    );
    let config = guest_with(&format!("settings.api = '{}'", api.url()));
    let project = Project::new(&db.url(), &config);
    project.write("guest.wasm", module("entitlements"));
    let engine = project.start();
    let summary = json!({ "customer": "cus_1", "entitlements": page(0..10, true) });
    engine.accept([Webhook::stripe_event(
        "evt_1",
        "entitlements.active_entitlement_summary.updated",
        1,
        &summary,
    )]);
    engine.until_state("evt_1", "dead");
    assert_contains(engine.last_reason("evt_1"), "allow_hosts");
    assert_eq!(db.run("SELECT feature FROM entitlements ORDER BY 1"), ["f10", "f11"]);

    engine.configure(&format!("{config}\ncredentials.'{}'.bearer = '{TOKEN}'", api.address));
    engine.cli(&["reload"]);
    engine.cli(&["retry", "evt_1"]);
    engine.until_state("evt_1", "done");
    assert_eq!(db.number("SELECT count(*) FROM entitlements"), 12);
}
