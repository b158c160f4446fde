//! A property: events run in merged batches end with the same rows as events run one at a time.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::script::*;
use crate::harness::*;

/// Keys that are equal only in SQL, a check, a second unique index, a default, and a trigger that reads another table.
const TABLES: &str = "
    CREATE TABLE a (k numeric PRIMARY KEY, v int CHECK (v <> 13), version int, tag int UNIQUE, d text DEFAULT 'default');
    CREATE TABLE b (LIKE a INCLUDING ALL);
    CREATE TABLE watched (LIKE a INCLUDING ALL);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO seen SELECT NEW.k, sum(v) FROM a; RETURN NULL; END';
    CREATE TRIGGER note AFTER INSERT OR UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION note()";

const CONFIG: &str = "[handlers.guest]\nsource = 'stripe'\nevents = ['*']\nmodule = 'guest.wasm'\nretry.attempts = 1\nconcurrency = 1";

fn random_step(random: &mut Rng) -> Value {
    let number = |random: &mut Rng, below| {
        if random.u8(..8) == 0 { json!("null") } else { json!({ "integer": random.u8(..below) }) }
    };
    match random.u8(..40) {
        0 => json!({ "skip": "no need" }),
        1 => json!({ "panic": "oops" }),
        2 => execute("UPDATE a SET v = v + 20 WHERE k < 3"),
        3 => json!({ "query": ["SELECT sum(v) AS v FROM b", []] }),
        _ => {
            let table =
                random.choice(["a", "a", "a", "a", "public.a", "b", "b", "b", "watched"]).unwrap();
            let key = json!([["k", { "text": format!("{}{}", random.u8(..25), random.choice(["", "", "", ".0"]).unwrap()) }]]);
            let mut values =
                vec![json!(["v", number(random, 40)]), json!(["version", number(random, 5)])];
            if random.u8(..8) == 0 {
                values.push(json!(["tag", number(random, 30)]));
            }
            let newest = json!({ "replace_unless_older": ["version", "v"] });
            upsert(
                table,
                &key,
                &values.into(),
                &random.choice([json!("keep"), json!("replace"), newest.clone(), newest]).unwrap(),
            )
        }
    }
}

#[test]
fn merged_batches_end_with_the_same_rows_as_one_event_at_a_time() {
    let [(merged_db, merged), (single_db, single)] = [(); 2].map(|()| {
        let db = Postgres::start();
        db.run(TABLES);
        let engine = Engine::start(&db.url(), CONFIG);
        (db, engine)
    });
    let mut single_api = single.api_session();
    for seed in 0..6 {
        let mut random = Rng::with_seed(seed);
        let mut steps =
            || (0..random.u8(1..4)).map(|_| random_step(&mut random)).collect::<Vec<_>>();
        let webhooks: Vec<_> =
            (0..100).map(|number| event(&format!("evt_{seed}_{number}"), &steps())).collect();

        merged.run_together("guest", webhooks.clone());
        for webhook in webhooks {
            single.accept([webhook]);
            until("the event to end", || single_api("events?state=pending") == b"[]");
        }

        for table in ["a", "b", "watched", "seen"] {
            let sql = format!("SELECT * FROM {table} ORDER BY {table}::text");
            assert_eq!(merged_db.run(&sql), single_db.run(&sql), "seed {seed}, table {table}");
        }
        assert_eq!(merged.status()["dead"], single.status()["dead"], "seed {seed}");
        assert!(merged_db.number("SELECT count(*) FROM a") > 10);
        for db in [&merged_db, &single_db] {
            db.run("DELETE FROM a; DELETE FROM b; DELETE FROM watched; DELETE FROM seen");
        }
    }
    let commits = |db: &Postgres| db.number("SELECT sum(serial) FROM hookmoor.marks");
    assert!(
        commits(&merged_db) * 3 < commits(&single_db) && merged.status()["dead"] != 0,
        "the run proves too little"
    );
}
