//! Backup, restore, compaction and the integrity check, all while the engine runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

/// Enough for a copy to take several steps.
fn fill(engine: &Engine) -> Vec<String> {
    let ids = ids(60);
    engine.accept(ids.iter().map(|id| bulky(id, 100_000)));
    ids
}

#[test]
fn a_backup_taken_under_load_restores_and_applies_nothing_twice() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), GUEST);
    let done = fill(&engine);
    engine.accept([event("dead", &[json!({ "reject": "no" })])]);
    engine.until_idle();
    let raw = engine.cli(&["show", &done[7], "--raw"]);
    // So the backup holds pending deliveries, which then run before it is restored.
    engine.cli(&["pause", "guest"]);
    let traffic = amid_traffic(&engine, "live", || drop(engine.cli(&["backup", "inbox.backup"])));
    engine.cli(&["resume", "guest"]);
    engine.accept([plain("missed")]);
    engine.until_idle();
    assert_eq!(fs::metadata(engine.path("inbox.backup")).unwrap().permissions().mode() & 0o077, 0);

    assert_contains(engine.cli_error(&["restore", "inbox.backup"]), "already using");
    engine.terminate();
    assert_contains(
        engine.cli_error(&["restore", "inbox.backup"]),
        "move it out of the data folder",
    );
    fs::remove_dir_all(engine.path("data")).unwrap();
    engine.cli(&["restore", "inbox.backup"]);
    engine.restart();
    assert!(engine.status()["pending"].as_u64() > Some(0));
    engine.cli(&["resume", "guest"]);
    engine.accept(traffic.iter().map(|id| plain(id)).chain([plain("missed"), plain("new")]));

    assert_eq!(engine.until_idle()["dead"], 1);
    assert_eq!(db.effects(), [done.clone(), traffic, vec!["missed".into(), "new".into()]].concat());
    assert_eq!(engine.cli(&["show", &done[7], "--raw"]), raw);
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn compaction_returns_the_room_and_loses_nothing_to_a_power_cut() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), GUEST);
    project.fault("power-loss", true);
    let mut engine = project.start();
    let old = fill(&engine);
    engine.cli(&["replay", "evt_00000"]);
    let bytes = |status: &serde_json::Value, what: &str| status[what].as_u64().unwrap();
    let full = engine.until_idle();
    assert!((6_000_000..=bytes(&full, "file_bytes")).contains(&bytes(&full, "live_bytes")));
    let mut traffic = amid_traffic(&engine, "live_a", || drop(engine.cli(&["compact"])));

    engine.until_idle();
    engine.days_later(31);
    engine.until_status("the bodies to expire", |it| bytes(it, "live_bytes") < 2_000_000);
    let compacted = engine.json(&["compact"]).remove(0);
    assert!(bytes(&compacted, "file_bytes") < bytes(&full, "file_bytes") / 2, "{compacted}");
    assert!(fs::metadata(engine.path("data/inbox.redb")).unwrap().len() < 6_000_000);

    traffic.extend(amid_traffic(&engine, "live_b", || drop(engine.cli(&["compact"]))));
    engine.restart();
    assert_eq!(engine.until_idle()["events"], old.len() + traffic.len());
    assert_eq!(db.effects(), [vec![old[0].clone()], old, traffic].concat());
    assert_eq!(engine.json(&["replay", "--list"]).len(), 1);
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn a_copy_that_is_cancelled_or_meets_a_full_disk_leaves_nothing_behind() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), "");
    fill(&engine);
    let draft = engine.path("data/inbox.new");
    let files = || fs::read_dir(engine.path("backups")).unwrap().count();
    fs::create_dir(engine.path("backups")).unwrap();

    let mut backup =
        hold_at(&engine, "mid-copy", || in_background(&engine, &["backup", "backups/a"]));
    kill_process(Pid::from_child(&backup), Signal::INT).unwrap();
    assert_eq!((backup.wait().unwrap().code(), files()), (Some(1), 0));
    engine.fault("hold-mid-copy", false);
    engine.cli(&["compact"]);

    let mut compact = hold_at(&engine, "mid-copy", || in_background(&engine, &["compact"]));
    engine.fault("disk-full", true);
    assert_eq!(engine.post(&plain("refused")), 503);
    engine.fault("disk-full", false);
    until("intake to resume", || engine.post(&plain("refused")) == 200);
    assert!(draft.exists());
    engine.fault("hold-mid-copy", false);
    assert_eq!((compact.wait().unwrap().code(), draft.exists()), (Some(1), false));

    engine.cli(&["compact"]);
    assert_eq!(engine.json(&["verify"])[0]["events"], 61);
    assert_contains(engine.cli_error(&["backup", "data/b"]), "would outlive an erasure");
    assert_contains(engine.cli_error(&["backup", "nowhere/b"]), "make its folder first");
}

#[test]
fn a_changed_byte_fails_the_check_of_an_inbox_and_of_a_backup() {
    let db = Postgres::start();
    let mut engine = Engine::start(&db.url(), "");
    engine.accept([plain("evt_1"), event("evt_2", &[json!("Zq7Xw2Kv9Jm4")])]);
    engine.cli(&["backup", "good"]);
    assert_contains(engine.cli(&["verify", "good"]), "checked 2 events and found 0 problems");

    let mut bytes = fs::read(engine.path("good")).unwrap();
    let at = memchr::memmem::find(&bytes, b"Zq7Xw2Kv9Jm4").unwrap();
    bytes[at] = b'Y';
    engine.write("bad", &bytes);
    engine.write("short", &bytes[..bytes.len() / 2]);
    engine.terminate();
    fs::remove_file(engine.path("data/inbox.redb")).unwrap();
    for file in ["bad", "short", "hookmoor.toml"] {
        assert_contains(engine.cli_error(&["verify", file]), "is damaged");
        assert_contains(engine.cli_error(&["restore", file]), "is damaged");
    }

    engine.write("data/inbox.redb", bytes);
    engine.restart();
    let checked = engine.try_cli(&["verify"]);
    assert_eq!(checked.code, Some(1));
    assert_contains(
        String::from_utf8(checked.stdout).unwrap(),
        "evt_2 of stripe: its body is not the one",
    );
}

#[test]
fn every_upkeep_command_works_beside_the_others_and_the_server() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([plain("erased"), plain("exported")]);
    engine.until_idle();
    engine.cli(&["export", "events.jsonl"]);
    let commands: [&[&str]; 7] = [
        &["backup", "a"],
        &["compact"],
        &["erase", "erased"],
        &["export", "b"],
        &["import", "events.jsonl"],
        &["verify"],
        &["status"],
    ];
    let traffic = amid_traffic(&engine, "live", || {
        for (args, mut child) in commands.map(|args| (args, in_background(&engine, args))) {
            assert!(child.wait().unwrap().success(), "{args:?}");
        }
    });
    engine.until_idle();
    assert_eq!(db.effects(), [vec!["erased".into(), "exported".into()], traffic].concat());
    engine.cli(&["verify", "a"]);
}
