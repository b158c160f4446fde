//! Events share a transaction and a connection, and what one does with them reaches no other.

use super::*;
use crate::harness::script::{event, execute, execute_effect, upsert};

#[test]
fn what_a_function_or_a_trigger_sets_ends_with_its_event() {
    let db = Postgres::start();
    db.run("CREATE TABLE visits (id text, tenant text DEFAULT nullif(current_setting('app.tenant', true), ''));
            CREATE FUNCTION enter(tenant text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                PERFORM set_config('app.tenant', tenant, true);
                CREATE TEMP TABLE scratch () ON COMMIT DROP;
            END $$;
            CREATE TABLE doors (tenant text);
            CREATE FUNCTION opened() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM enter(NEW.tenant); RETURN NEW; END';
            CREATE TRIGGER opened BEFORE INSERT ON doors FOR EACH ROW EXECUTE FUNCTION opened()");
    let insert =
        |table, column, value| upsert(table, &json!([]), &json!([[column, value]]), &json!("keep"));
    let visit = || insert("visits", "id", json!("id"));
    let engine = Engine::start(&db.url(), GUEST);
    engine.run_together(
        "guest",
        [
            event("evt_1", &[execute("SELECT enter('a')"), visit()]),
            event("evt_2", &[visit()]),
            event("evt_3", &[insert("doors", "tenant", json!({ "text": "b" })), visit()]),
            event("evt_4", &[visit()]),
            event("evt_5", &[execute("SELECT enter('c')"), visit()]),
        ],
    );
    let visits = db.run("SELECT id || coalesce(tenant, '') FROM visits ORDER BY 1");
    assert_eq!(visits, ["evt_1a", "evt_2", "evt_3b", "evt_4", "evt_5c"]);
    assert_eq!(db.number("SELECT count(DISTINCT xmin::text) FROM hookmoor.ledger"), 1);
    assert_eq!(engine.attempts("evt_5").len(), 1);
}

#[test]
fn a_set_statement_is_found_wherever_it_stands_in_a_function() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let starts = ["", "NULL;", "-- update it\n", "/* now */"];
    for (number, start) in starts.into_iter().enumerate() {
        db.run(&format!(
            "CREATE OR REPLACE FUNCTION stray() RETURNS void LANGUAGE plpgsql AS $$
             BEGIN {start} SET LOCAL search_path = nowhere; END $$"
        ));
        let first = event(&format!("a{number}"), &[execute("SELECT stray()")]);
        engine.run_together("guest", [first, event(&format!("b{number}"), &[execute_effect()])]);
    }
    assert_eq!(db.effects().len(), starts.len());
    assert!(!engine.log().contains("waiting for a migration"));
}
