//! Erasure leaves no byte behind, and takes nothing else.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::support::*;
use crate::harness::script::*;
use crate::harness::*;

/// Each half stands for the whole on disk, whatever an encoding makes of the `@`.
const EMAIL: &str = "Zq7Xw2Kv9Jm4@Lr3Nc8Bd5Fg1";
const HALVES: [&str; 2] = ["Zq7Xw2Kv9Jm4", "Lr3Nc8Bd5Fg1"];

#[track_caller]
fn assert_no_trace(engine: &Engine) {
    let exported = engine.cli(&["export"]);
    for half in HALVES {
        assert!(!is_on_disk(engine, half) && !exported.contains(half), "{half} is left");
    }
    assert_eq!(engine.json(&["verify"])[0]["problems"], 0);
}

#[test]
fn a_text_is_erased_in_every_encoding_and_no_resend_brings_it_back() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &[GUEST, OPEN].concat());
    let open = |id: &str, rest: &str| {
        Webhook::unsigned("/webhooks/open", format!(r#"{{"id":"{id}","to":"{rest}"}}"#))
    };
    let (base64, escaped) = (BASE64_STANDARD.encode(EMAIL), EMAIL.replace('@', r"\u0040"));
    let form = format!("id=form&to={}", EMAIL.replace('@', "%40"));
    let zipped = gzipped(open("gzip", EMAIL));
    let holding = [
        ("plain", event("plain", &[json!({ "reject": format!("no user {EMAIL}") })])),
        ("escaped", open("escaped", &escaped)),
        ("nested", open("nested", &format!(r#"{{\"to\":\"{}\"}}"#, escaped.replace('\\', r"\\")))),
        ("base64", open("base64", &base64)),
        ("gzip", zipped.clone()),
        (
            "form",
            Webhook::unsigned("/webhooks/open", form)
                .with("content-type", "application/x-www-form-urlencoded"),
        ),
        ("header", open("header", "").with("x-user", EMAIL)),
        ("clash", open("clash", EMAIL)),
        ("spooled", open("spooled", &format!("{}{EMAIL}", " ".repeat(300_000)))),
        (EMAIL, open(EMAIL, "")),
        ("key", Webhook::stripe_event("key", "test", 1, &json!({ "id": EMAIL }))),
    ];
    let resends = || holding.iter().map(|(_, webhook)| webhook.clone());
    let quoting = execute("SELECT (SELECT value FROM seen LIMIT 1)::int");
    db.run(&format!("INSERT INTO seen VALUES ('', '{EMAIL}')"));
    engine.accept([open("clash", ""), plain("other"), event("quoting", &[quoting])]);
    engine.accept(resends());
    engine.until_idle();
    assert_contains(engine.show("quoting").to_string(), EMAIL);
    let forms =
        [HALVES[0].as_bytes(), HALVES[1].as_bytes(), base64.as_bytes(), &zipped.body[20..50]];
    assert!(forms.iter().all(|form| is_on_disk(&engine, form)));

    let planned = engine.json(&["erase", "--containing", EMAIL, "--dry-run"]).remove(0);
    assert_eq!((&planned["events"], &planned["error_texts"]), (&holding.len().into(), &1.into()));
    assert_eq!(answer(&engine, "plain"), "dead");

    let logged = engine.log().len();
    let traffic = amid_traffic(&engine, "live", || {
        assert_eq!(engine.json(&["erase", "--containing", EMAIL])[0]["events"], holding.len());
    });
    engine.accept(resends().chain([open("clash", &format!("{EMAIL} again"))]));
    assert_eq!(engine.until_idle()["dead"], 1);
    assert_no_trace(&engine);
    assert!(!forms.iter().any(|form| is_on_disk(&engine, form)));
    assert!(!engine.log()[logged..].contains(HALVES[0]));
    for (id, _) in &holding {
        assert_eq!(answer(&engine, id), "erased", "{id}");
    }
    assert_eq!([answer(&engine, "other"), answer(&engine, "quoting")], ["applied", "dead"]);
    assert_eq!(db.effects(), [traffic, vec!["other".into()]].concat());
}

#[test]
fn the_others_in_a_batch_survive_and_still_run() {
    for (target, wrap) in [
        (["erase", "--containing", EMAIL], std::convert::identity as fn(Webhook) -> Webhook),
        (["erase", "--", "b"], std::convert::identity),
        (["erase", "--", "b"], gzipped),
    ] {
        let db = Postgres::start();
        let engine = Engine::start(&db.url(), OPEN);
        engine.cli(&["pause", "mailer"]);
        let other = |id| item(id, "other@example.com");
        let [a, c, d] = ["a", "c", "d"].map(other);
        let (b, mut clashing) = (item("b", EMAIL), item("b", EMAIL));
        clashing["attempt"] = 2.into();
        // As the first copy, as a duplicate that nothing refers to, and as a clash.
        engine.accept(
            [batch(&[&a, &b, &c]), batch(&[&b, &d]), batch(&[&other("e"), &clashing])].map(wrap),
        );
        assert!(is_on_disk(&engine, HALVES[0]));

        assert_contains(engine.cli(&target), "erased 1 event; ended 1 unfinished delivery");
        engine.accept([wrap(batch(&[&b, &other("f")]))]);
        assert_no_trace(&engine);
        let left: serde_json::Value =
            serde_json::from_str(&engine.cli(&["show", "a", "--raw"])).unwrap();
        assert_eq!(left, json!([a, c]));
        engine.cli(&["resume", "mailer"]);
        engine.until_idle();
        assert_eq!(db.effects(), ["a", "c", "d", "e", "f"]);
    }
}

#[test]
fn erasing_an_ordering_key_or_its_first_event_ends_only_that() {
    let db = Postgres::start();
    let config = GUEST.replace("10ms", "1h") + "strict_order = true";
    let engine = Engine::start(&db.url(), &config);
    let keyed = |id: &str, key: &str, step| {
        Webhook::stripe(
            json!({ "id": id, "data": { "object": { "id": key } }, "steps": [step] }).to_string(),
        )
    };
    let stuck = || json!({ "retry": "not yet" });
    engine.accept([keyed("a1", EMAIL, stuck()), keyed("a2", EMAIL, queue_effect())]);
    engine.accept([keyed("b1", "b", stuck()), keyed("b2", "b", queue_effect())]);
    until("both keys to be stuck", || ["a1", "b1"].iter().all(|id| engine.attempts(id).len() == 1));

    assert_eq!(engine.json(&["erase", "--ordering-key", EMAIL])[0]["unfinished"], 2);
    assert_no_trace(&engine);
    assert_eq!(engine.status()["pending"], 2);
    engine.cli(&["erase", "b1"]);
    engine.until_idle();
    assert_contains(engine.cli(&["erase", "b1"]), "1 event had been erased before");
    engine.try_cli(&["retry", "--state", "dismissed"]);
    engine.cli(&["replay", "a2"]);
    engine.until_idle();
    assert_eq!(db.effects(), ["b2"]);
}

#[test]
fn a_delivery_in_flight_is_awaited_and_leaves_no_error_text() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    hold_at(&engine, "worker", || engine.accept([event("evt_1", &[json!({ "retry": EMAIL })])]));
    let mut erase = in_background(&engine, &["erase", "evt_1"]);
    until("the event to be erased", || answer(&engine, "evt_1") == "erased");
    assert!(erase.try_wait().unwrap().is_none());

    engine.fault("hold-worker", false);
    assert!(erase.wait().unwrap().success());
    assert_eq!(engine.attempts("evt_1")[0]["detail"], "[erased]");
    assert_eq!(engine.status()["pending"], 0);
    assert_no_trace(&engine);
    assert!(!engine.log().contains(HALVES[0]));
}

#[test]
fn a_body_that_has_expired_is_erased_from_the_freed_pages() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &[OPEN, IN_A_FILE].concat());
    // Among enough others that its page is not the first to be used again.
    let ids = ids(60);
    engine.accept(ids.iter().map(|id| {
        Webhook::stripe(json!({ "id": id, "to": EMAIL, "more": bulky(id, 3_000).body }).to_string())
    }));
    engine.days_later(31);
    until("the bodies to expire", || answer(&engine, &ids[59]) == "expired");
    assert!(is_on_disk(&engine, HALVES[0]));
    assert_contains(engine.cli(&["erase", "--containing", EMAIL]), "erased 0 events");
    assert_no_trace(&engine);
}

#[test]
fn a_power_cut_at_any_stage_is_reported_and_then_finished_unaided() {
    let db = Postgres::start();
    for point in ["mid-erasure", "mid-copy", "before-swap", "after-swap"] {
        let project = Project::new(&db.url(), &[OPEN, IN_A_FILE].concat());
        project.fault("power-loss", true);
        let mut engine = project.start();
        engine.cli(&["pause", "mailer"]);
        let items: Vec<_> = ids(300).iter().map(|id| item(id, EMAIL)).collect();
        engine.accept([
            batch(&items.iter().collect::<Vec<_>>()),
            batch(&[&items[0], &item("kept", "")]),
        ]);

        engine.fault(&format!("kill-{point}"), true);
        assert_contains(engine.cli_error(&["erase", "--containing", EMAIL]), "stopped midway");
        engine.restart();
        engine.until_logged(&["the erasure is finished"]);
        assert_no_trace(&engine);
        assert_eq!([answer(&engine, "evt_00299"), answer(&engine, "kept")], ["erased", "waiting"]);
        assert!(!engine.path("data/inbox.new").exists());
    }
}

#[test]
fn a_bad_order_or_a_full_disk_is_refused_with_nothing_erased() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), IN_A_FILE);
    engine.accept([plain("evt_1")]);
    assert_contains(engine.cli_error(&["erase", "--containing", " e "]), "at least 3 characters");
    assert_contains(engine.cli_error(&["erase", "evt_1", "--source", "strip"]), "`stripe`");
    assert_eq!(engine.try_cli(&["erase", "evt_1", "--containing", "evt"]).code, Some(2));
    assert_contains(engine.cli(&["erase", "evt_1", "--source", "github"]), "nothing matches");

    engine.configure("disk_reserve = '1000 TiB'");
    engine.cli(&["reload"]);
    assert_contains(
        engine.cli_error(&["erase", "evt_1"]),
        "nothing was erased: the disk has no room",
    );
    assert_contains(engine.cli_error(&["compact"]), "the disk has no room");
    assert_eq!(answer(&engine, "evt_1"), "unrouted");
}
