//! What every SDK must do. `guests/` has the handler for these cases in each language.

use serde_json::{Value, json};

use super::workshop::Workshop;
use crate::harness::*;

const TABLES: &str = r"
    CREATE TABLE exact (id text PRIMARY KEY, big bigint, price numeric, note text, document jsonb);
    CREATE TABLE versions (rule text PRIMARY KEY, version int);
    CREATE TABLE kinds (flag bool, ratio float8, bytes bytea, absent int, at timestamptz);
    INSERT INTO kinds VALUES (true, 0.1, '\x00ff', NULL, '2030-01-02 03:04:05.678901Z')";

pub fn run(workshop: &Workshop) {
    workshop.db.run(TABLES);
    let source = workshop.deploy("tests/languages/guests").remove(0);
    numbers_keep_every_digit(workshop);
    a_payload_of_another_shape_is_rejected(workshop);
    values_come_back_as_they_went(workshop);
    upserts_follow_their_rule(workshop);
    the_surroundings_can_be_read(workshop);
    each_instance_has_its_own_randomness_and_time(workshop);
    printing_is_logged_with_the_events_id(workshop);
    only_done_leaves_a_write(workshop);
    a_panic_shows_its_message_and_trace(workshop, &source);
    a_failed_statement_can_be_examined(workshop);
    // The C SDK has no client: its part is to show that a bare compiler will do.
    if workshop.language.name != "c" {
        calls_reach_only_the_listed_hosts(workshop);
    }
    a_check_refuses_bad_settings(workshop);
}

fn event(id: &str, case: &str, members: &str) -> Webhook {
    Webhook::stripe(format!(r#"{{"id": "{id}", "type": "{case}" {members}}}"#))
}

impl Workshop {
    /// Returns the event's first attempt.
    #[track_caller]
    fn attempt(&self, id: &str, webhook: Webhook) -> Value {
        self.engine.accept([webhook]);
        until_some("an attempt", || self.engine.attempts(id).into_iter().next())
    }

    #[track_caller]
    fn succeed(&self, id: &str, webhook: Webhook) -> Vec<String> {
        let attempt = self.attempt(id, webhook);
        assert_eq!(attempt["outcome"], "done", "{attempt}");
        self.db.run(&format!("SELECT value FROM seen WHERE id = '{id}'"))
    }
}

fn numbers_keep_every_digit(workshop: &Workshop) {
    let document =
        r#"{"a": [820982911946154509, 1.10, "1.5 \" 2"], "b": 123456789012345678901234567890}"#;
    for (id, big, price) in [
        ("highest", i64::MAX, "12345678901234567.89"),
        ("lowest", i64::MIN + 1, "-0.000000000000000000000000000000000001"),
        ("small", 7, "19.90"),
    ] {
        let note = r#""é \ud83d\ude00 \"q\" \\ \n""#;
        let members =
            format!(r#", "big": {big}, "price": {price}, "note": {note}, "document": {document}"#);
        assert_eq!(workshop.succeed(id, event(id, "exact", &members)), ["1"]);
        let row = |big| format!("{big}|{price}|é 😀 \"q\" \\ \n|{document}");
        let select = "SELECT big, price, note, document FROM exact";
        assert_eq!(
            workshop.db.run(&format!("{select} WHERE id LIKE '{id}%' ORDER BY id")),
            [row(big), row(big - 1)]
        );
    }
}

fn a_payload_of_another_shape_is_rejected(workshop: &Workshop) {
    let attempt = workshop.attempt("drift", event("drift", "exact", ""));
    assert_eq!(attempt["outcome"], "rejected");
    assert_contains(attempt["detail"].as_str().unwrap(), "`big`");
}

fn values_come_back_as_they_went(workshop: &Workshop) {
    workshop.succeed("values", event("values", "values", ""));
    assert_eq!(workshop.db.run("SELECT count(*), count(DISTINCT kinds) FROM kinds"), ["2|1"]);
}

fn upserts_follow_their_rule(workshop: &Workshop) {
    for version in [2, 3, 1] {
        let id = format!("version_{version}");
        workshop.succeed(&id, event(&id, "versioned", &format!(r#", "version": {version}"#)));
    }
    assert_eq!(
        workshop.db.run("SELECT * FROM versions ORDER BY rule"),
        ["keep|2", "replace|1", "unless older|3"]
    );
}

fn the_surroundings_can_be_read(workshop: &Workshop) {
    let webhook = event("context", "context", "").with("x-note", "noted");
    let expected = format!("stripe hello noted 1 {}", webhook.body.len());
    assert_eq!(workshop.succeed("context", webhook), [expected]);
}

/// A build may take a snapshot of the running program, seeds and clocks included.
fn each_instance_has_its_own_randomness_and_time(workshop: &Workshop) {
    let draws = ["first", "second"].map(|id| {
        let before = unix_now();
        let seen =
            workshop.succeed(id, Webhook::github("fresh", id, json!({ "id": id }).to_string()));
        let (random, time) = seen[0].split_once(' ').unwrap();
        assert!((before..=unix_now()).contains(&time.parse().unwrap()), "{time}");
        random.to_owned()
    });
    assert_ne!(draws[0], draws[1]);
}

fn printing_is_logged_with_the_events_id(workshop: &Workshop) {
    workshop.succeed("talker", event("talker", "print", ""));
    for (line, level) in [("printed 1", "INFO"), ("logged", "WARN"), ("unfinished", "INFO")] {
        let logged = workshop.engine.until_logged(&[&format!(r#""line":"{line}""#)]);
        assert_eq!((&logged["event_id"], &logged["level"]), (&json!("talker"), &json!(level)));
    }
}

fn only_done_leaves_a_write(workshop: &Workshop) {
    let Workshop { engine, db, .. } = workshop;
    for (case, detail, state, attempts) in [
        ("skip", "not ours", "skipped", 1),
        ("reject", "never", "dead", 1),
        ("retry", "not yet", "dead", 2),
        ("later", "in an hour", "pending", 1),
    ] {
        assert_eq!(workshop.attempt(case, event(case, case, ""))["detail"], detail);
        until(state, || engine.show(case)["state"] == state);
        assert_eq!(engine.attempts(case).len(), attempts);
        assert_eq!(db.number(&format!("SELECT count(*) FROM effects WHERE id = '{case}'")), 0);
    }
    let due = engine.show("later")["deliveries"][0]["next_attempt_at"].take();
    let due: jiff::Timestamp = due.as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_until(due).as_mins() > 50, "{due}");
    assert!(db.effects().contains(&"values".to_owned()));
}

fn a_panic_shows_its_message_and_trace(workshop: &Workshop, source: &str) {
    workshop.attempt("panic", event("panic", "panic", ""));
    let shown = workshop.engine.cli(&["show", "panic"]);
    let line = 1 + source.lines().position(|line| line.ends_with("the failing line")).unwrap();
    let file = workshop.language.sources[0];
    assert_contains(&shown, "no customer for panic");
    let names_the_line = |text: &str| text.contains(file) && text.contains(&line.to_string());
    assert!(shown.lines().any(names_the_line), "no {file}:{line} in:\n{shown}");
    assert!(shown.lines().any(|text| text.contains(" at ") && text.contains("explode")), "{shown}");
}

fn a_failed_statement_can_be_examined(workshop: &Workshop) {
    let attempt = workshop.attempt("violation", event("violation", "violation", ""));
    assert_eq!(attempt["outcome"], "rejected");
    assert_contains(attempt["detail"].as_str().unwrap(), "class 23 on versions_pkey");
}

fn calls_reach_only_the_listed_hosts(workshop: &Workshop) {
    let call = |id, to: &Mock| {
        Webhook::github("call", id, json!({ "url": to.url() + "/things?a=b%20c" }).to_string())
    };
    assert_eq!(workshop.succeed("listed", call("listed", &workshop.api)), ["201 answered 100000"]);
    let [asked] = &workshop.api.asked()[..] else { panic!("there should have been one call") };
    assert_eq!(
        (&*asked.method, &*asked.target, asked.header("x-note"), asked.body.len()),
        ("POST", "/things?a=b%20c", Some("asked"), 10_000)
    );

    let unlisted = Mock::serve(|_| Reply::new(200, ""));
    let attempt = workshop.attempt("unlisted", call("unlisted", &unlisted));
    assert_contains(attempt["detail"].as_str().unwrap(), "allow_hosts");
    assert!(unlisted.asked().is_empty());
}

fn a_check_refuses_bad_settings(Workshop { engine, api, .. }: &Workshop) {
    engine.configure(&Workshop::config("", api));
    assert_contains(engine.cli_error(&["reload"]), "its check failed: the greeting is empty");
    engine.configure(&Workshop::config("hello", api));
}
