//! The built-in handlers, and the example in the README.

use serde_json::{Value, json};

use crate::harness::*;

pub const BOTH: &str = r#"
    [handlers.payments]
    source = "stripe"
    events = ["*"]
    module = "builtin:stripe"

    [handlers.merges]
    source = "github"
    events = ["*"]
    module = "builtin:github"
"#;

fn pull_request(action: &str, id: u64, merged: bool, branch: &str) -> String {
    let merged_at = merged.then_some("2027-01-02T09:30:00Z");
    let pull = json!({
        "id": id, "number": 7, "title": "Fix 'it'\u{0}", "merged": merged, "merged_at": merged_at,
        "user": { "login": "someone" }, "base": { "ref": branch },
    });
    json!({ "action": action, "pull_request": pull, "repository": { "full_name": "a/b", "default_branch": "trunk" } }).to_string()
}

fn subscription(id: &str, change: &str, created: u64, status: &str) -> Webhook {
    let item = json!({ "price": { "id": "price_1" }, "current_period_end": 2_000 });
    let object = json!({ "id": id, "customer": "cus_1", "status": status, "items": { "data": [item] }, "metadata": {} });
    Webhook::stripe_event(
        &format!("evt_{id}_{change}_{status}"),
        &format!("customer.subscription.{change}"),
        created,
        &object,
    )
}

#[test]
fn payments_and_failures_go_to_their_tables() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), BOTH);
    let error =
        json!({ "code": "card_declined", "decline_code": "do_not_honor", "message": "No." });
    let failed = json!({ "id": "pi_2", "amount": 9, "currency": "usd", "customer": "cus_2", "last_payment_error": error });
    engine.accept([
        Webhook::payment("evt_1"),
        Webhook::stripe_event("evt_2", "payment_intent.payment_failed", 60, &failed),
        Webhook::stripe_event("evt_3", "invoice.upcoming", 60, &json!({})),
        Webhook::stripe_event("evt_4", "payment_intent.succeeded", 60, &json!({ "id": "pi_4" })),
    ]);
    engine.until_idle();

    let columns = "event_id, payment_intent_id, amount_cents, currency, customer_id, metadata, event_timestamp";
    assert_eq!(
        db.run(&format!("SELECT {columns} FROM payment_events")),
        [r#"evt_1|pi_1|500|eur|NULL|{"a": "b"}|2023-11-14 22:13:20+00"#]
    );
    assert_eq!(
        db.run(&format!(
            "SELECT {columns}, failure_code, decline_code, failure_message FROM payment_failures"
        )),
        ["evt_2|pi_2|9|usd|cus_2|{}|1970-01-01 00:01:00+00|card_declined|do_not_honor|No."]
    );
    assert_eq!(engine.show("evt_3")["state"], "skipped");
    assert_contains(engine.cli(&["dead"]), "missing field `amount`");
}

#[test]
fn a_subscription_ends_in_its_latest_state_in_every_order() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), BOTH);
    let stories = [
        (
            "active",
            [
                ("created", 100, "incomplete"),
                ("updated", 101, "past_due"),
                ("updated", 102, "active"),
            ],
        ),
        (
            "active",
            [
                ("created", 100, "incomplete"),
                ("updated", 100, "active"),
                ("trial_will_end", 100, "trialing"),
            ],
        ),
        (
            "canceled",
            [
                ("created", 100, "incomplete"),
                ("deleted", 102, "canceled"),
                ("updated", 103, "active"),
            ],
        ),
    ];
    let (mut webhooks, mut expected) = (Vec::new(), Vec::new());
    for (story, (last, changes)) in stories.iter().enumerate() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let id = format!("sub_{story}_{}{}", order[0], order[1]);
            webhooks.extend(
                order
                    .map(|index| changes[index])
                    .map(|(change, at, status)| subscription(&id, change, at, status)),
            );
            expected.push(format!("{id}|{last}|price_1|1970-01-01 00:33:20+00"));
        }
    }
    engine.run_together("payments", webhooks);
    assert_eq!(
        db.run("SELECT id, status, price_id, current_period_end FROM subscriptions ORDER BY id"),
        expected
    );
}

#[test]
fn only_a_pull_request_merged_into_the_default_branch_gives_a_row() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), BOTH);
    let merged = Webhook::github(
        "pull_request",
        "merged",
        pull_request("closed", 5_000_000_000, true, "trunk"),
    );
    assert_eq!(engine.post(&merged.clone().without("x-hub-signature-256")), 400);
    assert_eq!(
        engine.post(
            &merged.clone().with("x-hub-signature-256", &format!("sha256={}", "0".repeat(64)))
        ),
        401
    );

    engine.accept([
        Webhook::github(
            "pull_request",
            "opened",
            pull_request("opened", 5_000_000_000, false, "trunk"),
        ),
        Webhook::github("pull_request", "abandoned", pull_request("closed", 2, false, "trunk")),
        Webhook::github("pull_request", "elsewhere", pull_request("closed", 3, true, "release")),
        merged.clone(),
        merged.clone(),
        merged.with("x-github-delivery", "from-another-hook"),
    ]);
    engine.until_idle();
    assert_eq!(
        db.run("TABLE merged_pull_requests"),
        ["5000000000|7|Fix 'it'\u{FFFD}|2027-01-02 09:30:00+00|someone|a/b"]
    );
    for id in ["opened", "abandoned", "elsewhere"] {
        assert_eq!(engine.show(id)["state"], "skipped");
    }
}

#[test]
fn a_form_encoded_merge_sent_during_an_outage_appears_by_itself() {
    let mut db = Postgres::start();
    let engine = Engine::start(&db.url(), BOTH);
    db.stop();
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &pull_request("closed", 1, true, "trunk"))
        .finish();
    engine.accept([Webhook::github("pull_request", "d1", form.clone())
        .with("content-type", "application/x-www-form-urlencoded")]);
    engine
        .until_status("the outage to show", |status| status["databases"][0]["reason"].is_string());

    db.restart();
    db.until("SELECT count(*) = 1 FROM merged_pull_requests");
    assert_eq!(engine.cli(&["show", "d1", "--raw"]), form);
}

#[test]
fn a_statement_gets_the_json_the_id_and_the_type_and_may_ignore_any() {
    let db = Postgres::start();
    db.run("CREATE TABLE totals AS SELECT 0 AS n");
    let handler = |name: &str, statement: &str| {
        format!(
            "[handlers.{name}]\nsource = 'stripe'\nevents = ['*']\nmodule = 'builtin:sql'\nsettings.statement = {}\n",
            Value::from(statement)
        )
    };
    let config = handler("count", "UPDATE totals SET n = n + 1")
        + &handler(
            "all",
            "INSERT INTO effects VALUES ($2, $3 || ' ' || ($1 -> 'data' -> 'object' ->> 'amount'))",
        )
        + &handler("last", "INSERT INTO seen (value) VALUES ($3)");
    let engine = Engine::start(&db.url(), &config);
    engine.accept(["evt_1", "evt_2", "evt_1"].map(Webhook::payment));
    engine.until_idle();

    assert_eq!(db.run("TABLE totals"), ["2"]);
    assert_eq!(
        db.run("TABLE effects ORDER BY 1"),
        ["evt_1|payment_intent.succeeded 500", "evt_2|payment_intent.succeeded 500"]
    );
    assert_eq!(db.run("SELECT DISTINCT value FROM seen"), ["payment_intent.succeeded"]);
}

#[test]
fn the_readmes_handler_waits_for_its_order_and_then_applies_once() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    assert_contains(read("README.md"), &read("handlers/refunds/src/lib.rs"));

    let db = Postgres::start();
    db.run("CREATE TABLE orders (id text PRIMARY KEY, refunded bigint NOT NULL DEFAULT 0)");
    let config = "[handlers.refunds]\nsource = 'stripe'\nevents = ['refund']\nmodule = 'refunds.wasm'\nretry = { attempts = 9999, first = '20ms', max = '20ms' }";
    let project = Project::new(&db.url(), config);
    project.write("refunds.wasm", module("refunds"));
    let engine = project.start();
    engine.accept([Webhook::stripe(
        r#"{"id": "evt_1", "type": "refund", "order": "o1", "cents": 250}"#,
    )]);
    engine.until_logged(&["evt_1", "order o1 has not arrived yet"]);

    db.run("INSERT INTO orders VALUES ('o1')");
    engine.until_idle();
    assert_eq!(db.run("TABLE orders"), ["o1|250"]);
}
