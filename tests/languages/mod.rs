//! Handlers in each language, from `handler new` to rows.
//!
//! A Python or TypeScript module takes seconds to build and to compile, so each language has one
//! test, which takes one project and one engine through every stage.

mod conformance;
mod dev;
mod projects;
mod soak;
mod workshop;

use std::fs;

use serde_json::json;

use crate::harness::*;
use workshop::{C, Language, PYTHON, RUST, TYPESCRIPT, Workshop};

fn from_new_to_rows(language: &'static Language) -> Workshop {
    let mut workshop = Workshop::open(language);
    the_generated_handler_answers_done_to_anything(&workshop);
    the_guides_example_fills_its_table(&workshop);
    conformance::run(&workshop);
    a_restart_compiles_nothing(&mut workshop);
    workshop
}

fn the_generated_handler_answers_done_to_anything(workshop: &Workshop) {
    let Workshop { engine, language, .. } = workshop;
    workshop.run_its_own_test();
    assert_contains(fs::read_to_string(engine.path("app/README.md")).unwrap(), language.test);
    let deep = format!("{}{}", "[".repeat(5_000), "]".repeat(5_000));
    let bodies = ["", "not JSON", "[1, 2]", "null", r#"{"id": "a", "type": "\u0000"}"#, &deep];
    engine.accept(bodies.map(Webhook::stripe));
    engine.until_idle();
    let states: Vec<_> = engine.json(&["events"]).iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, vec![json!("done"); bodies.len()]);
}

fn the_guides_example_fills_its_table(workshop: &Workshop) {
    let Workshop { engine, db, language, .. } = workshop;
    let guide = repository().join(format!("docs/languages/{}.md", language.name));
    let guide = fs::read_to_string(guide).unwrap();
    for source in workshop.deploy("handlers/examples") {
        assert_contains(&guide, &source);
    }
    workshop.run_its_own_test();
    engine.accept([Webhook::stripe(fs::read(engine.path("app/fixtures/payment.json")).unwrap())]);
    engine.until_idle();
    assert_eq!(
        db.run(
            "SELECT event_id, payment_intent_id, amount_cents, currency, customer_id, metadata, \
             extract(epoch FROM event_timestamp)::bigint FROM payment_events"
        ),
        [concat!(
            "evt_example_payment_000001|pi_example_000000000000001|4900|eur|cus_example_0001|",
            r#"{"gift": "no", "basket": "b-20417", "channel": "web", "warehouse": "north"}|1798848000"#
        )]
    );
}

fn a_restart_compiles_nothing(Workshop { engine, .. }: &mut Workshop) {
    let compilations = |engine: &Engine| engine.log().matches("compiled a module").count();
    engine.terminate();
    assert_eq!(compilations(engine), 3);
    engine.restart();
    engine.until_live();
    engine.terminate();
    assert_eq!(compilations(engine), 3);
}

#[test]
fn rust() {
    from_new_to_rows(&RUST);
}

#[test]
fn typescript() {
    from_new_to_rows(&TYPESCRIPT);
}

#[test]
fn python() {
    from_new_to_rows(&PYTHON);
}

#[test]
fn c_and_a_damaged_cache() {
    let Workshop { mut engine, db: _db, .. } = from_new_to_rows(&C);
    for entry in fs::read_dir(engine.path("data/compiled")).unwrap() {
        let path = entry.unwrap().path();
        let mut code = fs::read(&path).unwrap();
        let middle = code.len() / 2;
        code[middle] ^= 1;
        fs::write(path, code).unwrap();
    }
    engine.restart();
    engine.until_live();
    engine.terminate();
    assert_eq!(engine.log().matches("compiled a module").count(), 4);
}
