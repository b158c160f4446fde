//! Secrets: how they are read, and how they change while the engine runs.

use rustix::process::Signal;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::support::*;
use crate::harness::*;

fn with_secrets(list: &str) -> String {
    format!("[sources.stripe]\nprovider = 'stripe'\nsecrets = [{list}]\n")
}

fn signed_with(secret: &str) -> Webhook {
    Webhook::payment("evt_1").signed_by_stripe(secret, unix_now())
}

fn started_with_file(contents: &str) -> Engine {
    let project = project(&with_secrets("{ file = 'secret' }"));
    project.write("secret", contents);
    project.start()
}

fn secrets(engine: &Engine) -> Vec<Value> {
    engine.status()["sources"][0]["secrets"].as_array().unwrap().clone()
}

#[test]
fn a_secret_is_rotated_without_a_restart_and_status_shows_which_one_is_in_use() {
    let mut project = project(&with_secrets("{ env = 'OLD' }"));
    project.env.push(("OLD".into(), "whsec_old".into()));
    project.write("new", "whsec_new");
    let engine = project.start();
    let matched = || [0, 1].map(|index| secrets(&engine)[index]["last_matched"].is_string());
    let rotate = |expires: &str| {
        let list = format!("{{ file = 'new' }}, {{ env = 'OLD', expires = {expires} }}");
        configure(&engine, &with_secrets(&list));
        engine.cli(&["reload"]);
    };
    engine.accept([signed_with("whsec_old")]);
    refused(&engine, &signed_with("whsec_new"), 401, "wrong_signature");

    rotate("2999-01-01");
    assert_eq!(matched(), [false, true]);
    engine.accept([signed_with("whsec_new"), signed_with("whsec_old")]);
    assert_eq!(matched(), [true, true]);
    let fingerprints = ["whsec_new", "whsec_old"].map(|it| hex::encode(&Sha256::digest(it)[..4]));
    assert_eq!(column(&secrets(&engine), "fingerprint"), fingerprints);
    let shown = engine.cli(&["status"]);
    assert_contains(&shown, &format!("secret {} last matched", fingerprints[0]));
    assert!(!(shown + &engine.log()).contains("whsec_"));

    rotate(&(jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1)).to_string());
    until("the old secret to expire", || engine.post(&signed_with("whsec_old")) == 401);
    assert_contains(refused(&engine, &signed_with("whsec_old"), 401, "expired_secret"), "secret 2");
    engine.accept([signed_with("whsec_new")]);
}

#[test]
fn sighup_reads_the_secret_files_again() {
    let engine = started_with_file("whsec_old");
    engine.write("secret", "whsec_new");
    engine.signal(Signal::HUP);
    engine.until_logged(&["the config was reloaded"]);
    assert_eq!(["whsec_old", "whsec_new"].map(|it| engine.post(&signed_with(it))), [401, 200]);
}

#[test]
fn a_line_ending_after_a_secret_is_ignored_and_other_whitespace_draws_a_warning() {
    let engine = started_with_file("whsec_a\n");
    engine.accept([signed_with("whsec_a")]);
    for (contents, secret) in [("\u{FEFF}whsec_b\r\n", "whsec_b"), (" whsec_c \n", "whsec_c")] {
        assert!(!engine.log().contains("whitespace"));
        engine.write("secret", contents);
        engine.cli(&["reload"]);
        engine.accept([signed_with(secret)]);
    }
    engine.until_logged(&["WARN", "whitespace"]);
}

#[test]
fn an_empty_unset_or_absent_secret_is_refused_at_the_start_and_at_a_reload() {
    let engine = started_with_file("whsec_old");
    engine.write("blank", " \n");
    for (list, advice) in [
        ("{ file = 'blank' }", "is empty"),
        ("''", "is empty"),
        ("{ env = 'NEVER_SET' }", "`NEVER_SET` is unset"),
        ("{ file = 'absent' }", "cannot read"),
        ("", "`unauthenticated = true`"),
    ] {
        configure(&engine, &with_secrets(list));
        assert_contains(engine.cli_error(&["reload"]), advice);
        engine.accept([signed_with("whsec_old")]);

        let fresh = project(&with_secrets(list));
        fresh.write("blank", " \n");
        assert_contains(fresh.cli_error(&["serve"]), advice);
    }
}

#[test]
fn a_bad_reload_changes_nothing_not_even_its_good_parts() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &with_secrets("'whsec_old'"));
    engine.write("broken.wasm", "not a module");
    let good = with_secrets("'whsec_new'") + &source("added", "stripe", "");
    for bad in [
        "[sources.cut",
        &source("other", "strype", ""),
        &source("other", "stripe", "schema = 'absent.json'"),
        &source("other", "stripe", "paths = ['/webhooks/stripe']"),
        "[handlers.h]\nsource = 'stripe'\nevents = ['*']\nmodule = 'broken.wasm'",
    ] {
        engine.configure(&format!("{good}{bad}"));
        engine.signal(Signal::HUP);
        engine.until_logged(&["the reload was refused, and nothing changed"]);
        engine.cli_error(&["reload"]);
        let added = signed_with(SECRET).to("/webhooks/added");
        let requests = [signed_with("whsec_old"), signed_with("whsec_new"), added];
        assert_eq!(requests.map(|request| engine.post(&request)), [200, 401, 404], "{bad}");
    }
}
