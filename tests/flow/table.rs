//! `builtin:table`.

use super::*;

const HANDLER: &str = "[handlers.rows]\nsource = 'stripe'\nevents = ['*']\nmodule = 'builtin:table'\n[handlers.rows.settings]";

#[test]
fn values_reach_their_columns_with_every_digit() {
    let db = Postgres::start();
    db.run(
        "CREATE SCHEMA shop; CREATE TABLE shop.things (event text PRIMARY KEY, kind text, big bigint, exact numeric,
            name text, yes bool, nothing text, absent text, second text, tags jsonb, word jsonb, at timestamptz, whole jsonb)",
    );
    let config = format!(
        "{HANDLER}
        table = 'shop.things'
        key.event = '$id'
        [handlers.rows.settings.columns]
        kind = '$type'
        big = '/o/big'
        exact = '/o/exact'
        name = '/o/a~1b'
        yes = '/o/yes'
        nothing = '/o/nothing'
        absent = {{ from = '/o/yes/deeper', optional = true }}
        tags = '/o/tags'
        second = '/o/tags/1'
        word = {{ from = '/o/tags/0', as = 'json' }}
        at = {{ from = '/ms', as = 'unix_millis' }}
        whole = '$json'"
    );
    let engine = Engine::start(&db.url(), &config);
    let body = r#"{"id":"evt_1","type":"made","ms":1700000000123,"o":{"big":820982911946154509,
        "exact":12345678901234567.89,"a\/b":"'); \u00e9","yes":true,"nothing":null,"tags":["x","y"]}}"#;
    engine.run_together("rows", [Webhook::stripe(body)]);
    assert_eq!(
        db.run("SELECT event, kind, big, exact, name, yes, nothing, absent, second, tags, word, extract(epoch FROM at), whole->'o'->'big' FROM shop.things"),
        [r#"evt_1|made|820982911946154509|12345678901234567.89|'); é|t|NULL|NULL|y|["x", "y"]|"x"|1700000000.123000|820982911946154509"#]
    );
}

#[test]
fn the_version_guards_the_row_and_a_missing_field_fails_loudly() {
    let db = Postgres::start();
    db.run("CREATE TABLE customers (id text PRIMARY KEY, email text, changed_at timestamptz)");
    let config = format!(
        "{HANDLER}
        table = 'customers'
        key.id = '/data/object/id'
        columns = {{ email = '/data/object/email', changed_at = '$occurred_at' }}
        version = 'changed_at'"
    );
    let engine = Engine::start(&db.url(), &config);
    let changes = [
        ("new", 1_700_000_010, json!({ "id": "cus_1", "email": "new" })),
        ("old", 1_700_000_009, json!({ "id": "cus_1", "email": "old" })),
        ("moved", 1_700_000_011, json!({ "id": "cus_1", "contact": {} })),
        ("keyless", 1_700_000_011, json!({ "id": null, "email": "x" })),
    ];
    engine.run_together(
        "rows",
        changes.map(|(id, at, it)| Webhook::stripe_event(id, "customer.updated", at, &it)),
    );
    assert_eq!(db.run("SELECT id, email FROM customers"), ["cus_1|new"]);
    assert_contains(
        engine.last_reason("moved"),
        "lacks /data/object/email; correct the column `email`",
    );
    assert_contains(engine.last_reason("keyless"), "the key column `id`");
}

#[test]
fn bad_settings_are_refused_at_load() {
    for (settings, advice) in [
        ("key.id = '/id'", "missing field `table`"),
        ("table = 't'\nkey = 'id'", "write it like { id ="),
        ("table = 't'\nkey.id = 'data.id'", "cannot come from `data.id`; use a JSON pointer"),
        ("table = 't'\nkey.id = '/id'\ncolumns.a = '/a'", "without a `version`"),
        (
            "table = 't'\nkey.id = '/id'\ncolumns.a = '/a'\nversion = ['b']",
            "`b` is not among `columns`",
        ),
        ("table = 't'\nkey.id = '/id'\ncolumns.id = '/a'", "in both"),
        ("table = 't'\nkey.id = { from = '/id', as = 'date' }", "unix_seconds"),
        ("table = 't'\nkey.id = '$id'\ncolums.a = '/a'", "unknown field `colums`"),
    ] {
        let project =
            Project::new("postgres://127.0.0.1:1/none", &format!("{HANDLER}\n{settings}"));
        assert_contains(project.cli_error(&["serve"]), advice);
    }
}
