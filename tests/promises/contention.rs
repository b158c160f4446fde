//! Handlers that fight over rows.

use serde_json::json;

use crate::harness::*;

pub const HOT_ROWS: &str = "CREATE TABLE hot (id int PRIMARY KEY, n int); INSERT INTO hot SELECT generate_series(0, 1999), 0";

/// The handlers `up` and `down`. One failure would be fatal.
pub fn config() -> String {
    let handler = |name| {
        format!(
            "[handlers.{name}]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\nretry.attempts = 1\n"
        )
    };
    handler("up") + &handler("down")
}

/// An event for which each handler adds 1 to these rows, in this order.
pub fn bump(id: &str, up: [usize; 2], down: [usize; 2], pause: Option<f64>) -> Webhook {
    let add = |row| json!({ "execute": ["UPDATE hot SET n = n + 1 WHERE id = $1", [{ "integer": row }]] });
    let pause = pause.map(|seconds| script::execute(&format!("SELECT pg_sleep({seconds})")));
    let steps = |[first, second]: [usize; 2]| {
        [Some(add(first)), pause.clone(), Some(add(second))]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    };
    Webhook::stripe(
        json!({ "id": id, "type": "test", "steps_for": { "up": steps(up), "down": steps(down) } })
            .to_string(),
    )
}

fn opposite_orders(isolation: &str) {
    let db = Postgres::start();
    db.run(&format!(
        "{HOT_ROWS}; ALTER DATABASE postgres SET default_transaction_isolation = '{isolation}'"
    ));
    let engine = Engine::start(&db.url(), &config());
    // The pause lets each take its first row, so the two are sure to collide.
    engine.accept([bump("evt_first", [0, 1], [1, 0], Some(1.5))]);
    engine.until_logged(&["interrupted, with no attempt spent"]);
    engine.accept(script::ids(500).iter().map(|id| bump(id, [0, 1], [1, 0], None)));

    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(db.run("SELECT n FROM hot WHERE id < 2"), ["1002", "1002"]);
}

#[test]
fn hot_rows_updated_in_opposite_orders_all_commit_once() {
    opposite_orders("read committed");
}

#[test]
fn serialization_failures_spend_no_attempt() {
    opposite_orders("serializable");
}

#[test]
fn a_row_that_the_application_has_locked_holds_up_only_its_own_event() {
    let db = Postgres::start();
    db.run(HOT_ROWS);
    let engine = Engine::start(&db.url(), &config());
    db.run("BEGIN; SELECT FROM hot WHERE id = 0 FOR UPDATE");
    engine.accept([bump("evt_locked", [0, 0], [1, 1], None)]);
    engine.accept(script::ids(50).iter().map(|id| bump(id, [2, 2], [3, 3], None)));
    engine.until_logged(&["evt_locked", "55P03"]);
    engine.until_status("the others", |status| status["pending"] == 1);

    db.run("COMMIT");
    assert_eq!(engine.until_idle()["dead"], 0);
    assert_eq!(db.run("SELECT n FROM hot WHERE id < 4 ORDER BY id"), ["2", "2", "100", "100"]);
}
