//! `builtin:stripe`, when events about one subscription are late or share a second.

use super::*;

const HANDLER: &str =
    "[handlers.billing]\nsource = 'stripe'\nevents = ['*']\nmodule = 'builtin:stripe'";

fn subscription(id: &str, status: &str, price: &str) -> Value {
    json!({ "id": id, "status": status, "items": { "data": [{ "price": { "id": price } }] } })
}

fn change(id: &str, kind: &str, created: u64, object: &Value) -> Webhook {
    let event = json!({
        "id": id, "type": format!("customer.subscription.{kind}"), "created": created,
        "account": "acct_2", "api_version": "2025-03-31.basil", "data": { "object": object },
    });
    Webhook::stripe(event.to_string())
}

/// Two plan changes in one second, in one order for `sub_a` and in the other for `sub_b`.
fn ties() -> [Webhook; 4] {
    [
        ("sub_a", "1", "gold"),
        ("sub_a", "2", "basic"),
        ("sub_b", "2", "basic"),
        ("sub_b", "1", "gold"),
    ]
    .map(|(sub, n, price)| {
        change(&format!("evt_{sub}_{n}"), "updated", 100, &subscription(sub, "active", price))
    })
}

/// Case 8.
#[test]
fn an_old_event_never_overwrites_a_new_one_even_in_a_replay() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), HANDLER);
    let (created, updated, deleted) =
        (("created", 100, "incomplete"), ("updated", 101, "active"), ("deleted", 102, "canceled"));
    for (sub, arrivals) in [
        ("sub_a", &[updated, created][..]),
        ("sub_b", &[created, updated]),
        ("sub_c", &[deleted, updated, created]),
    ] {
        for (kind, at, status) in arrivals {
            engine.accept([change(
                &format!("{sub}_{kind}"),
                kind,
                *at,
                &subscription(sub, status, "basic"),
            )]);
            engine.until_idle();
        }
    }
    for replay in
        [["replay", "--all"], ["replay", "--type=*.created"], ["replay", "--type=*.updated"]]
    {
        engine.cli(&replay);
        assert_eq!(
            db.run("SELECT status FROM subscriptions ORDER BY id"),
            ["active", "active", "canceled"]
        );
    }
}

/// Case 9.
#[test]
fn with_a_key_a_tie_is_settled_by_asking_stripe() {
    let db = Postgres::start();
    let api = Mock::serve(|asked| match asked.target.strip_prefix("/v1/subscriptions/") {
        Some(id) if asked.header("authorization") == Some("Bearer rk_only_for_the_tests") => {
            Reply::new(200, subscription(id, "active", "gold").to_string())
        }
        _ => Reply::new(401, ""),
    });
    let config = format!(
        "{HANDLER}\nsettings.api = '{}'\ncredentials.'{}'.bearer = 'rk_only_for_the_tests'",
        api.url(),
        api.address
    );
    let engine = Engine::start(&db.url(), &config);
    engine.run_together("billing", ties());
    assert_eq!(db.run("SELECT price_id FROM subscriptions"), ["gold", "gold"]);
    let asked = api.asked();
    assert_eq!(
        (asked.len(), asked[0].header("stripe-account"), asked[0].header("stripe-version")),
        (2, Some("acct_2"), Some("2025-03-31.basil"))
    );

    engine.cli(&["replay", "--all"]);
    assert_eq!(db.run("SELECT price_id FROM subscriptions"), ["gold", "gold"]);
    engine.run_together(
        "billing",
        [change("evt_later", "updated", 101, &subscription("sub_a", "active", "basic"))],
    );
    assert_eq!(db.run("SELECT price_id FROM subscriptions ORDER BY id"), ["basic", "gold"]);
}

#[test]
fn without_a_key_a_tie_gives_the_same_row_in_either_order() {
    let db = Postgres::start();
    Engine::start(&db.url(), HANDLER).run_together("billing", ties());
    assert_eq!(db.run("SELECT price_id FROM subscriptions"), ["basic", "basic"]);
}
