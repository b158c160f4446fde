//! The rows that a trial says would change.

use serde_json::json;

use super::*;
use crate::harness::script::*;

const TEST: &[&str] = &["handler", "test", "guest"];

#[test]
fn upserts_statements_triggers_and_cascades_all_show_event_by_event() {
    let db = Postgres::start();
    db.run(
        r#"CREATE TABLE accounts (id bigint PRIMARY KEY, n numeric);
              CREATE TABLE cards (account bigint REFERENCES accounts ON DELETE CASCADE);
              CREATE SCHEMA "Log"; CREATE TABLE "Log".audit (n numeric);
              CREATE TABLE totals (n int);
              CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
                  $$ BEGIN INSERT INTO "Log".audit VALUES (NEW.n); RETURN NEW; END $$;
              CREATE TRIGGER audit AFTER UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION audit();
              CREATE TABLE split (id int, part int) PARTITION BY LIST (part);
              CREATE TABLE one PARTITION OF split FOR VALUES IN (1);
              CREATE TABLE two PARTITION OF split FOR VALUES IN (2);
              INSERT INTO accounts VALUES (1, 10), (2, 20); INSERT INTO cards VALUES (2);
              INSERT INTO totals VALUES (0); INSERT INTO split VALUES (7, 1)"#,
    );
    let set = |id: i64, n: &str| {
        upsert(
            "accounts",
            &json!([["id", { "integer": id }]]),
            &json!([["n", { "text": n }]]),
            &json!("replace"),
        )
    };
    let project = project(
        &db,
        &[
            &[set(1, "11"), set(3, "30")],
            &[
                set(3, "31"),
                execute("UPDATE totals SET n = n + 1"),
                execute("UPDATE totals SET n = n + 1"),
            ],
            &[
                execute("DELETE FROM accounts WHERE id > 1"),
                execute("SELECT FROM accounts FOR UPDATE"),
            ],
            &[execute("UPDATE split SET part = 2")],
            &[set(820_982_911_946_154_509, "12345678901234567.89")],
        ],
    );
    let runs = project.json(TEST);
    assert_eq!(
        changes(&runs[0]),
        [
            r#"insert "Log".audit {"n":11}"#,
            r#"insert accounts {"id":3,"n":30}"#,
            r#"update accounts {"id":1,"n":10} {"id":1,"n":11}"#,
        ]
    );
    assert_eq!(
        changes(&runs[1]),
        [
            r#"insert "Log".audit {"n":31}"#,
            r#"update accounts {"id":3,"n":30} {"id":3,"n":31}"#,
            r#"update totals {"n":0} {"n":2}"#,
        ]
    );
    assert_eq!(
        changes(&runs[2]),
        [
            r#"delete accounts {"id":2,"n":20}"#,
            r#"delete accounts {"id":3,"n":31}"#,
            r#"delete cards {"account":2}"#,
        ]
    );
    assert_eq!(
        changes(&runs[3]),
        [r#"delete split {"id":7,"part":1}"#, r#"insert split {"id":7,"part":2}"#]
    );
    assert_contains(project.cli(TEST), "id: 820982911946154509, n: 12345678901234567.89");
    assert_eq!(db.run("SELECT * FROM accounts ORDER BY id"), ["1|10", "2|20"]);
}

#[test]
fn a_large_table_is_probed_by_key_and_read_whole_only_when_that_fails() {
    let db = Postgres::start();
    db.run("CREATE TABLE big (id int PRIMARY KEY, name text UNIQUE, n int) WITH (autovacuum_enabled = off);
            INSERT INTO big SELECT id, 'row ' || id, 0 FROM generate_series(1, 50000) AS id; ANALYZE big");
    let by_name = |sql: &str, name: &str| json!({ "execute": [sql, [{ "text": name }]] });
    let project = project(
        &db,
        &[
            &[by_name("UPDATE big SET n = 1 WHERE name = $1", "row 20000")],
            &[by_name("DELETE FROM big WHERE name = $1", "row 30000")],
            &[execute("INSERT INTO big VALUES (-1, 'new', 0)")],
        ],
    );
    let runs = project.json(TEST);
    assert_eq!(
        runs.iter().flat_map(changes).collect::<Vec<_>>(),
        [
            r#"update big {"id":20000,"n":0,"name":"row 20000"} {"id":20000,"n":1,"name":"row 20000"}"#,
            r#"delete big {"id":30000,"n":0,"name":"row 30000"}"#,
            r#"insert big {"id":-1,"n":0,"name":"new"}"#,
        ]
    );
    // A session reports its reads as it ends.
    db.until("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name LIKE '%trial'");
    db.until("SELECT n_tup_del = 1 FROM pg_stat_user_tables WHERE relname = 'big'");
    assert_eq!(db.number("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'big'"), 0);

    write_fixtures(
        &project,
        &[&[execute("DELETE FROM big WHERE id = 5 * 5")], &[execute("UPDATE big SET n = 2")]],
    );
    assert_eq!(
        project.json(TEST).iter().flat_map(changes).collect::<Vec<_>>(),
        [
            r#"delete big {"id":25,"n":0,"name":"row 25"}"#,
            r#"unlisted big {"because":"too many to list","rows":49999}"#,
        ]
    );
}

#[test]
fn a_row_that_another_session_has_locked_shows_and_one_that_may_not_be_read_is_counted() {
    let db = Postgres::start();
    db.run("CREATE TABLE accounts (id int PRIMARY KEY, n int); INSERT INTO accounts VALUES (1, 0), (2, 0);
            CREATE ROLE writer LOGIN PASSWORD 'writer';
            GRANT ALL ON accounts TO writer; GRANT INSERT ON effects TO writer");
    db.run("BEGIN; SELECT FROM accounts FOR KEY SHARE; INSERT INTO accounts VALUES (3, 0)");
    let project =
        Project::new(&format!("postgres://writer:writer@{}/postgres", db.address()), GUEST);
    write_fixtures(
        &project,
        &[&[execute("UPDATE accounts SET n = 1 WHERE id = 2"), execute_effect()]],
    );
    assert_eq!(
        changes(&project.json(TEST)[0]),
        [
            r#"unlisted effects {"because":"this login may not read them","rows":1}"#,
            r#"update accounts {"id":2,"n":0} {"id":2,"n":1}"#,
        ]
    );
}
