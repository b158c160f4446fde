//! The limit on what a query returns.

use super::*;
use crate::harness::script::{event, execute};

#[test]
fn a_row_over_the_limit_never_reaches_the_engine() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &GUEST.replace("attempts = 3", "attempts = 1"));
    let huge = "SELECT repeat(repeat('x', 1000), 200000) AS v; -- 200 MB";
    engine.until_live();
    let before = engine.peak_memory();
    engine.accept([
        event("evt_1", &[json!({ "query": [huge, []] })]),
        event("evt_2", &[execute(huge)]),
    ]);
    for id in ["evt_1", "evt_2"] {
        engine.until_state(id, "dead");
        assert_contains(engine.last_reason(id), "the result is over 32 MiB");
    }
    assert!(engine.peak_memory() <= before.map(|mebibytes| mebibytes + 100));
}
