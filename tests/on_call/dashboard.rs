//! The dashboard in Chromium. `engine/dashboard/tests` drives it.

use std::process::{Command, Output};
use std::sync::Once;

use serde_json::json;

use crate::cluster::node;
use crate::harness::script::*;
use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// Runs one of the files in `engine/dashboard/tests` against an engine.
fn drive(engine: &Engine, file: &str) {
    static INSTALLED: Once = Once::new();
    let folder = repository().join("engine/dashboard");
    INSTALLED.call_once(|| {
        if !folder.join("node_modules").exists() {
            let npm = Command::new("npm").args(["ci", "--silent"]).current_dir(&folder).status();
            assert!(npm.expect("install Node.js, as scripts/test does").success());
        }
    });
    let mut node = engine.program("node", &[folder.join("tests").join(file).to_str().unwrap()]);
    let Output { status, stdout, stderr } = node.env("HOOKMOOR", binary()).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
}

#[test]
fn an_operator_looks_and_repairs_in_a_browser() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.write("second.wasm", guest_version('b'));
    engine.cli(&["handler", "deploy", "guest", "second.wasm"]);
    engine.accept(ids(60).iter().map(|id| plain(id)));
    engine.accept((1..=3).map(|n| {
        event(&format!("evt_order_{n}"), &[json!({ "reject": format!("no order {n}") })])
    }));
    let odd = format!(
        r#"{{"id":"evt_odd","type":"{MARKUP}","steps":[{{"reject":"{MARKUP}"}}],"n":[820982911946154509,12345678901234567.89]}}"#
    );
    engine.accept([Webhook::stripe(odd).with("x-note", MARKUP)]);
    assert_eq!(engine.post(&plain("evt_forged").signed_by_stripe("whsec_other", unix_now())), 401);
    assert_eq!(engine.until_idle()["dead"], 4);

    drive(&engine, "tour.js");
    assert_eq!(engine.show("evt_odd")["answer"], "dismissed");
    assert_eq!(engine.attempts("evt_order_1").len(), 2);
}

#[test]
fn an_operator_sees_every_node_in_a_browser() {
    let db = Postgres::start();
    let worker = node(&db, "back", &format!("node.role = 'process'\n{GUEST}")).start();
    let _receiver = node(&db, "front", "node.role = 'receive'").start();
    drive(&worker, "nodes.js");
}
