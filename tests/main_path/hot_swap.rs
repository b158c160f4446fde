//! Changing a handler's module while it runs.

use std::time::Duration;

use socket2::SockRef;

use crate::harness::script::*;
use crate::harness::*;
use crate::upkeep::support::hold_at;

/// The letter of the version that handles a new event.
fn serving(engine: &Engine, db: &Postgres) -> String {
    let id = format!("evt_{}", engine.status()["events"]);
    engine.accept([plain(&id)]);
    engine.until_idle();
    db.run(&format!("SELECT right(note, 1) FROM effects WHERE id = '{id}'")).remove(0)
}

#[test]
fn the_latest_of_a_changed_file_and_a_deploy_serves_also_after_a_restart() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    assert_eq!(serving(&engine, &db), "a");

    engine.write("guest.wasm", guest_version('b'));
    until("the file to be deployed", || serving(&engine, &db) == "b");

    engine.write("other.wasm", guest_version('c'));
    engine.cli(&["handler", "deploy", "guest", "other.wasm"]);
    assert_eq!(serving(&engine, &db), "c");
    engine.restart();
    assert_eq!(serving(&engine, &db), "c");

    engine.kill();
    engine.write("guest.wasm", guest_version('d'));
    engine.restart();
    assert_eq!(serving(&engine, &db), "d");
}

#[test]
fn a_rollback_whose_caller_is_cut_off_while_it_is_stored_still_goes_live() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.write("other.wasm", guest_version('b'));
    engine.cli(&["handler", "deploy", "guest", "other.wasm"]);

    let rollback = Webhook::unsigned("/api/handlers/guest/rollback", "{}");
    let caller = hold_at(&engine, "InboxStore", || engine.api_begin(rollback));
    SockRef::from(&caller).set_linger(Some(Duration::ZERO)).unwrap();
    drop(caller);
    // The admin port has one thread, which has seen the reset once it answers this.
    assert_eq!(engine.admin(&Webhook::get("/healthz")).status, 200);
    engine.fault("hold-InboxStore", false);
    until("the first version to serve again", || serving(&engine, &db) == "a");
}

#[test]
fn a_broken_module_is_refused_and_the_old_one_keeps_serving() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    let cases = [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly file"),
        (module("guest")[..9_000].to_vec(), "build it again"),
        (b"\0asm\x01\0\0\0".to_vec(), "does not implement the world"),
        (module("sql"), "missing field `statement`"),
    ];
    for (wasm, reason) in cases {
        engine.write("broken.wasm", wasm);
        assert_contains(engine.cli_error(&["handler", "deploy", "guest", "broken.wasm"]), reason);
    }

    engine.write("guest.wasm", "oops");
    until("the file to be refused", || engine.cli(&["status"]).contains("not a WebAssembly file"));
    assert_eq!(serving(&engine, &db), "a");
    engine.restart();
    assert_eq!(serving(&engine, &db), "a");
}

#[test]
fn a_handler_that_has_never_had_a_working_module_stops_start_up() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), &format!("{GUEST}settings.refuse = 'not like this'"));
    assert_contains(
        project.cli_error(&["serve"]),
        "hookmoor.toml, line 7: the module of handler `guest` cannot be used: its check failed: not like this",
    );
    project.configure(&GUEST.replace("guest.wasm", "absent.wasm"));
    assert_contains(
        project.cli_error(&["serve"]),
        "cannot read absent.wasm; build it, or correct `module`",
    );
}
