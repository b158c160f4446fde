//! Filters on sources and handlers.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

fn event(id: &str, live: bool, account: &Value) -> Webhook {
    Webhook::stripe(json!({ "id": id, "livemode": live, "account": account }).to_string())
}

#[test]
fn test_live_and_connect_events_share_a_source_and_each_goes_its_own_way() {
    let db = Postgres::start();
    let config = format!(
        "[sources.stripe]
         provider = 'stripe'
         secrets = ['{STRIPE_SECRET}', 'whsec_connect']
         filter = {{ '/livemode' = true }}
         {}exclude = {{ '/account' = '*' }}
         {}filter = {{ '/account' = ['acct_1', 'acct_2'] }}",
        recorder("platform", "stripe"),
        recorder("connect", "stripe"),
    );
    let engine = Engine::start(&db.url(), &config);
    let connected = |id, account: &str| {
        event(id, true, &account.into()).signed_by_stripe("whsec_connect", unix_now())
    };
    engine.accept([
        event("test", false, &Value::Null),
        Webhook::stripe(r#"{"id":"absent","livemode":true}"#),
        event("null", true, &Value::Null),
        connected("known", "acct_2"),
        connected("stranger", "acct_3"),
    ]);

    engine.until_idle();
    let rows = db.run("SELECT id, value::json->>'account' FROM seen ORDER BY id");
    assert_eq!(rows, ["absent|NULL", "known|acct_2", "null|NULL"]);
    let handler = |id| engine.show(id)["deliveries"][0]["handler"].clone();
    assert_eq!(["absent", "null", "known"].map(handler), ["platform", "platform", "connect"]);

    assert_eq!(column(&engine.json(&["events", "--where", "/account=acct_2"]), "id"), ["known"]);
    assert_contains(engine.cli_error(&["events", "--where", "account"]), "like /account=acct_1");

    let filtered = engine.json(&["events", "--state", "filtered"]);
    assert_eq!(column(&filtered, "id"), ["stranger", "test"]);
    let reasons = column(&filtered, "reason");
    assert_contains(reasons[0], "for handler `platform`, /account is `acct_3`");
    assert_eq!(reasons[1], "/livemode is `false`, and `filter` wants `true`");
}

#[test]
fn a_filter_reads_headers_and_the_json_inside_a_form() {
    let filter = "filter = { 'header:X-GitHub-Hook-ID' = 7, '/repository/full_name' = 'acme/*' }";
    let engine =
        project(&source("github", "github", filter).replace(SECRET, GITHUB_SECRET)).start();
    let push = |id, repository: &str| {
        let body = format!(r#"payload={{"repository":{{"full_name":"{repository}"}}}}"#);
        Webhook::github("push", id, body).with("content-type", FORM).with("x-github-hook-id", "7")
    };
    engine.accept([
        push("ours", "acme%2Fshop"),
        push("theirs", "other/shop"),
        push("bare", "acme/shop").without("x-github-hook-id"),
    ]);
    assert_eq!(column(&events(&engine, "github"), "state"), ["unrouted", "filtered", "filtered"]);
    assert_contains(engine.cli(&["show", "bare"]), "the header x-github-hook-id is missing");
}
