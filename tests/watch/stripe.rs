//! Sweeping Stripe's event list.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::parameter;
use crate::harness::script::*;
use crate::harness::*;

const KEY: &str = "rk_test_only_for_the_tests";
const PAGE: usize = 3;

#[derive(Default)]
struct Account {
    /// Oldest first.
    events: Vec<Value>,
    /// For the next requests in turn. `None` lets one through.
    mishaps: VecDeque<Option<Reply>>,
}

struct Stripe {
    mock: Mock,
    account: Arc<Mutex<Account>>,
}

impl Stripe {
    fn start() -> Self {
        let account = Arc::<Mutex<Account>>::default();
        let shared = account.clone();
        Self { mock: Mock::serve(move |asked| shared.lock().answer(asked)), account }
    }

    fn config(&self, keys: &str) -> String {
        format!(
            "[sources.stripe]\nprovider = 'stripe'\nsecrets = '{STRIPE_SECRET}'
             [sources.stripe.sweep]\napi_key = '{KEY}'\napi_url = '{}'\n{keys}\n{}",
            self.mock.url(),
            GUEST.replace(r#"["*"]"#, r#"["test"]"#)
        )
    }

    /// Returns once the sweep at start-up is over.
    fn engine(&self, db: &Postgres, keys: &str) -> Engine {
        let engine = Engine::start(&db.url(), &self.config(keys));
        engine.until_logged(&["a sweep"]);
        engine
    }

    fn happen(&self, id: &str, kind: &str, created: u64) -> Value {
        let event =
            json!({ "id": id, "type": kind, "created": created, "steps": [queue_effect()] });
        self.account.lock().events.push(event.clone());
        event
    }
}

impl Account {
    fn answer(&mut self, asked: &Asked) -> Reply {
        assert_eq!(asked.header("authorization"), Some(&*format!("Bearer {KEY}")));
        if let Some(Some(mishap)) = self.mishaps.pop_front() {
            return mishap;
        }
        let bound = |name| parameter(asked, name).unwrap().parse::<u64>().unwrap();
        let window = bound("created[gte]")..=bound("created[lte]");
        let mut events: Vec<_> = (self.events.iter().rev())
            .filter(|event| window.contains(&event["created"].as_u64().unwrap()))
            .filter(|event| event["account"].as_str() == asked.header("stripe-account"))
            .collect();
        if let Some(last) = parameter(asked, "starting_after") {
            events.drain(..=events.iter().position(|event| event["id"] == last).unwrap());
        }
        let page =
            json!({ "data": events[..events.len().min(PAGE)], "has_more": events.len() > PAGE });
        Reply::new(200, format!("{page:#}"))
    }
}

fn counts(report: &Value) -> [u64; 4] {
    ["listed", "known", "unwanted", "recovered"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn missed_events_are_recovered_once_and_oldest_first() {
    let (db, stripe) = (Postgres::start(), Stripe::start());
    stripe.happen("evt_before_the_source", "test", unix_now() - 120);
    let engine = stripe.engine(&db, "");
    let events: Vec<_> = ids(8).iter().map(|id| stripe.happen(id, "test", unix_now())).collect();
    stripe.happen("evt_other", "of.no.interest", unix_now());
    engine.accept([Webhook::stripe(events[2].to_string())]);
    let limited = Reply::new(429, "").with("retry-after", "0");
    let empty = Reply::new(200, r#"{"data": [], "has_more": true}"#);
    stripe.account.lock().mishaps =
        [None, Some(limited), Some(Reply::new(502, "")), None, Some(empty)].into();

    assert_contains(
        engine.cli(&["sweep", "--dry-run"]),
        "7 would be recovered, 1 already stored, 1 of types",
    );
    assert_eq!(engine.status()["events"], 1);
    assert_eq!(counts(&engine.json(&["sweep"])[0]), [9, 1, 1, 7]);
    let stored = engine.json(&["events"]);
    let order: Vec<_> =
        stored.iter().rev().map(|event| &event["id"].as_str().unwrap()[8..]).collect();
    assert_eq!(order.concat(), "20134567");
    assert_eq!([&stored[0]["swept"], &stored[7]["swept"]], [true, false]);

    // Stripe goes on retrying, and its API prints an event otherwise than its webhook does.
    engine.accept([Webhook::stripe(events[0].to_string())]);
    assert_eq!(counts(&engine.json(&["sweep"])[0]), [9, 8, 1, 0]);
    engine.until_idle();
    assert_eq!(db.effects(), ids(8));
    let shown = engine.show("evt_00000");
    assert_eq!((&shown["duplicates"], &shown["clashes"]), (&json!(1), &json!([])));
    assert_eq!(engine.metric("webhooks_swept_total", &[]), 7);
    assert_eq!(
        engine.json(&["sweep", "--since", "1h"])[0]["ids"],
        json!(["evt_before_the_source"])
    );
}

#[test]
fn a_sweep_that_fails_midway_keeps_what_it_found_and_its_place_across_a_restart() {
    let (db, stripe) = (Postgres::start(), Stripe::start());
    let mut engine = stripe.engine(&db, "");
    let status = |engine: &Engine| {
        serde_json::from_slice::<Value>(&engine.api(Webhook::get("/api/sweeps")).body).unwrap()[0]
            .take()
    };
    let began = engine.json(&["sweep"]).remove(0);
    for id in ids(5) {
        stripe.happen(&id, "test", unix_now());
    }
    let echo = Reply::new(401, format!("Invalid API Key provided: {KEY}"));
    stripe.account.lock().mishaps = [None, Some(echo)].into();
    let failed = engine.try_cli(&["sweep"]);
    let printed = String::from_utf8(failed.stdout).unwrap();
    assert_eq!(failed.code, Some(1));
    assert_contains(&printed, "3 recovered");
    assert_contains(&printed, "stopped early: the provider answered 401");

    let (before, asked) = (status(&engine), stripe.mock.asked().len());
    assert_eq!((&before["swept_through"], &before["failures"]), (&began["until"], &json!(1)));
    engine.restart();
    assert_eq!((status(&engine), stripe.mock.asked().len()), (before, asked));
    let report = engine.json(&["sweep"]).remove(0);
    assert_eq!((counts(&report), &report["from"]), ([5, 3, 0, 2], &began["from"]));
    assert_eq!(status(&engine)["swept_through"], report["until"]);
    engine.until_idle();
    assert_eq!(db.effects(), ids(5));
    assert!(!(engine.log() + &printed).contains(KEY));
}

#[test]
fn sweeps_run_unasked_over_connected_accounts_too() {
    let (db, stripe) = (Postgres::start(), Stripe::start());
    let _engine = stripe.engine(&db, "every = '100ms'\naccounts = ['acct_2']");
    // A window has passed this event's time before it is listed.
    let (created, asked) = (unix_now(), stripe.mock.asked().len());
    until("two more sweeps", || stripe.mock.asked().len() > asked + 4 && unix_now() > created + 1);
    stripe.happen("evt_own", "test", created);
    let mut connected = stripe.happen("evt_connected", "test", 0);
    (connected["account"], connected["created"]) = (json!("acct_2"), json!(created));
    stripe.account.lock().events.push(connected);
    until("both to be applied", || db.effects() == ["evt_connected", "evt_own"]);
}

#[test]
fn thin_events_are_swept_through_their_own_list() {
    let db = Postgres::start();
    let mock = Mock::serve(|asked| {
        assert!(
            asked.target.starts_with("/v2/core/events?")
                && asked.header("stripe-version").is_some()
        );
        let (id, next) = match parameter(asked, "page") {
            None => ("evt_2", json!("/v2/core/events?page=next")),
            Some(_) => ("evt_1", Value::Null),
        };
        let event = json!({ "id": id, "type": "test", "created": "2027-01-02T03:04:05Z", "steps": [queue_effect()] });
        Reply::new(200, json!({ "data": [event], "next_page_url": next }).to_string())
    });
    let engine = Stripe { mock, account: Arc::default() };
    let running = engine.engine(&db, "thin = true");
    running.cli(&["sweep"]);
    running.until_idle();
    assert_eq!(db.effects(), ["evt_1", "evt_2"]);
}

#[test]
fn a_sweep_that_could_not_work_or_would_leak_its_key_is_refused_at_load() {
    let project = Project::empty();
    for (provider, keys, advice) in [
        (
            "stripe",
            "api_key = 'k', api_url = 'http://api.example.test'",
            "must start with https://",
        ),
        ("stripe", "api_key = 'whsec_1'", "signing secret"),
        ("stripe", "api_key.env = 'UNSET'", "`UNSET` is unset"),
        ("github", "token = 't', hook = 'acme/shop'", "repos/OWNER/REPO/hooks/123"),
        ("github", "app_id = 1, private_key = 'k'", "no RSA key"),
        ("shopify", "api_key = 'k'", "only the providers `stripe` and `github`"),
    ] {
        let config =
            format!("[sources.a]\nprovider = '{provider}'\nsecrets = 's'\nsweep = {{ {keys} }}");
        project.write("hookmoor.toml", config);
        assert_contains(String::from_utf8(project.try_cli(&["check"]).stdout).unwrap(), advice);
    }
}
