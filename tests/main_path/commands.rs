//! The commands, as a new user meets them.

use std::fs;

use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

#[test]
fn the_demo_holds_with_a_private_postgres() {
    assert_contains(Project::empty().cli(&["demo"]), "Every step held");
}

#[test]
fn the_demo_and_the_benchmark_leave_a_given_database_as_it_was() {
    let db = Postgres::empty();
    let mut project = Project::empty();
    project.env.push(("DATABASE_URL".into(), db.url()));
    project.cli(&["demo"]);
    let figures = project.json(&["bench", "--events", "300", "--connections", "4"]).remove(0);
    assert!(figures["events"] == 300 && figures["rows_per_second"].as_f64().unwrap() > 0.0);
    let lone = project.json(&["bench", "--lone", "--events", "5"]).remove(0);
    assert!(lone["row_p50_ms"].as_f64() > lone["ack_p50_ms"].as_f64());

    assert_eq!(db.number("SELECT count(*) FROM pg_database"), 3);
    assert_eq!(db.number("SELECT count(*) FROM pg_stat_user_tables"), 0);
}

#[test]
fn init_dev_and_send_give_rows_with_nothing_else_set_up() {
    let project = Project::empty();
    project.cli(&["init"]);
    assert_contains(project.cli_error(&["init"]), "exists already");
    let config = fs::read_to_string(project.path("hookmoor.toml")).unwrap();
    project.write("hookmoor.toml", config.replace(":8080", ":0").replace(":8081", ":0"));

    // The second must take over the Postgres that the first leaves behind.
    let mut engine = project.launch(&["dev"]);
    engine.kill();
    engine.spawn(engine.command(&["dev"]));
    let sent = [
        engine.try_cli(&["send", "stripe", "events/payment.json"]),
        engine.try_cli(&["send", "github", "events/pull-request.json", "--type", "pull_request"]),
        engine.try_cli(&["check"]),
    ];
    engine.until_idle();
    let (events, url) =
        (engine.json(&["events"]), fs::read_to_string(engine.path("data/database-url")).unwrap());
    engine.terminate();
    fs::remove_dir_all(engine.path("data/postgres").canonicalize().unwrap()).unwrap();

    assert!(sent.iter().all(|finished| finished.code == Some(0)), "{sent:?}");
    assert_eq!(events.iter().map(|event| &event["state"]).collect::<Vec<_>>(), ["done", "done"]);
    let port = url::Url::parse(&url).unwrap().port().unwrap();
    assert!(
        std::net::TcpStream::connect(("127.0.0.1", port)).is_err(),
        "Postgres was left running"
    );
    assert_contains(engine.cli_error(&["status"]), "not running");
}

#[test]
fn init_keeps_out_of_an_applications_own_migrations() {
    let project = Project::empty();
    project.write("migrations/0001_users.sql", "");
    assert_contains(project.cli_error(&["init"]), "a folder of its own");
    assert!(!project.path("hookmoor.toml").exists());
}

#[test]
fn migrations_apply_once_in_order_beside_an_applications_own() {
    let db = Postgres::empty();
    db.run("CREATE TABLE _sqlx_migrations AS SELECT 1 AS version; CREATE TABLE migrations AS SELECT 'theirs' AS name");
    let project = Project::new(&db.url(), "");
    project
        .write("migrations/2_create.sql", "CREATE TABLE a (x int);\nINSERT INTO a VALUES (1);\n");
    project.write("migrations/2_create.down.sql", "DROP TABLE a");
    project.write("migrations/10_fill.SQL", "INSERT INTO a VALUES (2)");
    assert_eq!(project.json(&["migrate"]).len(), 2);

    project.write(
        "migrations/2_create.sql",
        "\u{FEFF}CREATE TABLE a (x int);\r\nINSERT INTO a VALUES (1);\r\n\r\n",
    );
    project.write("migrations/11_bad.sql", "INSERT INTO a VALUES (3); SELECT 1 / 0");
    assert_contains(
        project.cli_error(&["migrate"]),
        "11_bad.sql failed, and was rolled back: division by zero",
    );
    project.write("migrations/10_fill.SQL", "INSERT INTO a VALUES (4)");
    assert_contains(project.cli_error(&["migrate"]), "10_fill.SQL has changed");

    assert_eq!(db.run("TABLE a"), ["1", "2"]);
    assert_eq!(db.run("SELECT * FROM _sqlx_migrations, migrations"), ["1|theirs"]);
}

#[test]
fn an_empty_or_unset_secret_stops_start_up() {
    let mut project = Project::new(
        "postgres://127.0.0.1:1/none",
        "[sources.stripe]\nprovider = 'stripe'\nsecrets = [{ env = 'HOOK_SECRET' }]",
    );
    assert_contains(
        project.cli_error(&["serve"]),
        "hookmoor.toml, line 5: source `stripe`: `HOOK_SECRET` is unset; export it",
    );
    project.env.push(("HOOK_SECRET".into(), " ".into()));
    assert_contains(project.cli_error(&["serve"]), "`HOOK_SECRET` is empty");
}

#[test]
fn events_are_listed_newest_first_by_filter_and_across_pages() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    let mut ids = ids(1_100);
    engine.accept(ids.iter().map(|id| plain(id)));
    engine.accept([
        Webhook::github("push", "evt_00000", "{}"),
        event("evt_dead", &[json!({ "reject": "no" })]),
    ]);
    engine.until_idle();

    let listed = |args: &[&str]| -> Vec<String> {
        engine
            .json(&[&["events"], args].concat())
            .iter()
            .map(|event| event["id"].as_str().unwrap().to_owned())
            .collect()
    };
    assert_eq!(listed(&["--limit", "1"]), ["evt_dead"]);
    assert_eq!(listed(&["--state", "dead"]), ["evt_dead"]);
    assert_eq!(listed(&["--type", "pu*", "--source", "github"]), ["evt_00000"]);
    ids.reverse();
    assert_eq!(listed(&["--state", "done", "--limit", "5000"]), ids);

    assert_eq!(engine.json(&["show", "evt_00000"]).len(), 2);
    assert_contains(engine.cli_error(&["show", "evt_00000", "--raw"]), "--source");
    assert_eq!(engine.cli(&["show", "evt_00000", "--raw", "--source", "github"]), "{}");
    assert_contains(engine.cli_error(&["show", "evt_none"]), "no stored event has the id");
    assert_contains(engine.cli_error(&["pause", "geust"]), "did you mean `guest`?");
}

#[test]
fn a_senders_text_cannot_drive_the_terminal() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([event("evt_1", &[json!({ "reject": "\u{1b}[2Jgone\u{7}" })])]);
    engine.until_idle();
    for args in [&["dead"][..], &["show", "evt_1"]] {
        assert_contains(engine.cli(args), r"\u{1b}[2Jgone\u{7}");
    }
}
