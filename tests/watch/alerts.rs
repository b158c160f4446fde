//! Alerts to a Slack-compatible URL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::script::*;
use crate::harness::*;

const SECRET_PATH: &str = "/services/a-secret-token";

struct Slack {
    mock: Mock,
    taken: Arc<Mutex<Vec<String>>>,
    down: Arc<AtomicBool>,
}

impl Slack {
    fn start() -> Self {
        let (taken, down) = (Arc::<Mutex<Vec<String>>>::default(), Arc::<AtomicBool>::default());
        let (messages, is_down) = (taken.clone(), down.clone());
        let mock = Mock::serve(move |asked| {
            if is_down.load(Ordering::SeqCst) || asked.target != SECRET_PATH {
                return Reply::new(503, "");
            }
            let message: Value = serde_json::from_slice(&asked.body).unwrap();
            messages.lock().push(message["text"].as_str().unwrap().to_owned());
            Reply::new(200, "ok")
        });
        Self { mock, taken, down }
    }

    /// The disk's limit is low unless `keys` has one, since this machine's may be nearly full.
    fn config(&self, keys: &str) -> String {
        let disk = if keys.contains("disk_room") { "" } else { "disk_room = '1 KiB'" };
        format!("{GUEST}\n[alerts]\nurl = '{}{SECRET_PATH}'\n{disk}\n{keys}", self.mock.url())
    }

    fn count(&self, part: &str) -> usize {
        self.taken.lock().iter().filter(|text| text.contains(part)).count()
    }

    #[track_caller]
    fn until(&self, part: &str, times: usize) {
        until(part, || self.count(part) >= times);
    }
}

#[test]
fn each_incident_is_told_once_even_across_a_restart_and_again_when_it_ends() {
    let (db, slack) = (Postgres::start(), Slack::start());
    let mut engine = Engine::start(&db.url(), &slack.config("name = 'a <b>'\nbacklog_age = '1s'"));
    slack.down.store(true, Ordering::SeqCst);
    engine.accept([event("evt_1", &[json!({ "fail_until_attempt": 4 })])]);
    engine.until_logged(&["cannot post an alert"]);
    engine.until_idle();
    slack.down.store(false, Ordering::SeqCst);
    slack.until("[a &lt;b&gt;] Alert: handler `guest` has dead letters (1)", 1);

    // The second message shows that the first one's turn is over, and so that it has been recorded.
    engine.cli(&["pause", "guest"]);
    engine.accept([plain("evt_2")]);
    slack.until("behind, with 1 pending", 1);
    engine.restart();
    engine.cli(&["retry", "--all"]);
    slack.until("Resolved: handler `guest` has no dead letters left", 1);
    engine.cli(&["resume", "guest"]);
    slack.until("Resolved: handler `guest` has caught up", 1);
    assert_eq!([slack.count("has dead letters"), slack.count("no dead letters")], [1, 1]);
    assert!(!engine.log().contains(SECRET_PATH));
}

#[test]
fn a_source_that_is_silent_for_too_long_raises_an_alert_whatever_it_refuses() {
    let (db, slack) = (Postgres::start(), Slack::start());
    let source = format!(
        "[sources.stripe]\nprovider = 'stripe'\nsecrets = '{STRIPE_SECRET}'\nmax_silence = '2s'"
    );
    let mut engine = Engine::start(&db.url(), &slack.config(&source));
    slack.until("Alert: source `stripe` has been silent", 1);
    for _ in 0..5 {
        assert_eq!(engine.post(&plain("evt_1").signed_by_stripe("wrong", unix_now())), 401);
    }
    slack.until("Alert: source `stripe` refused 5 of 5 requests within 15m", 1);

    engine.terminate();
    engine.restart();
    let metrics = engine.metrics();
    let silence = metrics
        .lines()
        .find_map(|line| line.strip_prefix(r#"webhook_source_silence_seconds{source="stripe"} "#));
    assert!(
        silence.unwrap().parse::<f64>().unwrap() > 2.0,
        "a restart does not start the clock again"
    );
    assert_eq!(slack.count("Resolved"), 0);
    until("the silence to end", || {
        engine.accept([plain("evt_1")]);
        slack.count("Resolved: source `stripe` is no longer silent") > 0
    });
    slack.until("Alert: source `stripe` has been silent", 2);
    assert_eq!([slack.count("`github`"), slack.count("no longer refusing")], [0, 0]);
}

#[test]
fn a_filling_disk_and_failing_sweeps_are_told() {
    let (db, slack, api) =
        (Postgres::start(), Slack::start(), Mock::serve(|_| Reply::new(401, "")));
    let keys = format!(
        "disk_room = '1000 TiB'
         [sources.stripe]\nprovider = 'stripe'\nsecrets = 's'
         sweep = {{ api_key = 'k', api_url = '{}', every = '10ms' }}",
        api.url()
    );
    let engine = Engine::start(&db.url(), &slack.config(&keys));
    slack.until("left before intake stops", 1);
    slack.until("sweeps of source `stripe` failed", 1);
    engine.configure(&slack.config(""));
    engine.cli(&["reload"]);
    slack.until("Resolved: the disk has room again", 1);
    assert_eq!(slack.count("Alert"), 2);
}

#[test]
fn a_node_tells_of_a_shared_inbox_that_stays_away_although_none_leads_meanwhile() {
    let (mut db, slack) = (Postgres::start(), Slack::start());
    let engine = crate::cluster::node(&db, "n0", &slack.config("")).start();
    assert_contains(engine.metrics(), "webhook_inbox_up 1");
    db.stop();
    slack.until("Alert: the inbox of node `n0` cannot be written", 1);
    assert_contains(engine.metrics(), "webhook_inbox_up 0");
    db.restart();
    slack.until("Resolved: the inbox of node `n0` can be written again", 1);
    assert_eq!(slack.count("Alert"), 1);
}
