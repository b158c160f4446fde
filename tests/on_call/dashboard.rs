//! The dashboard in Chromium. `engine/dashboard/tests/tour.js` drives it.

use std::process::Command;

use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn an_operator_looks_and_repairs_in_a_browser() {
    let folder = repository().join("engine/dashboard");
    if !folder.join("node_modules").exists() {
        let installed = Command::new("npm").args(["ci", "--silent"]).current_dir(&folder).status();
        assert!(installed.expect("install Node.js, as scripts/test does").success());
    }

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

    let mut tour = engine.program("node", &[folder.join("tests/tour.js").to_str().unwrap()]);
    let toured = tour.env("HOOKMOOR", env!("CARGO_BIN_EXE_hookmoor")).output().unwrap();
    assert!(
        toured.status.success(),
        "{}",
        String::from_utf8_lossy(&[toured.stdout, toured.stderr].concat())
    );
    assert_eq!(engine.show("evt_odd")["answer"], "dismissed");
    assert_eq!(engine.attempts("evt_order_1").len(), 2);
}
