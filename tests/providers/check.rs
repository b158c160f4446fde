//! `check`.

use serde_json::Value;

use super::support::*;
use crate::harness::*;

/// Requires that exactly these checks fail, each with this advice.
#[track_caller]
fn assert_failures(project: &Project, expected: &[(&str, &str)]) {
    let finished = project.try_cli(&["check", "--json"]);
    let findings = serde_json::Deserializer::from_slice(&finished.stdout).into_iter::<Value>();
    let failed: Vec<_> = findings.map(Result::unwrap).filter(|it| it["ok"] == false).collect();
    assert_eq!(column(&failed, "check"), expected.iter().map(|it| it.0).collect::<Vec<_>>());
    for (detail, (_, advice)) in column(&failed, "detail").into_iter().zip(expected) {
        assert_contains(detail, advice);
    }
    assert_eq!(finished.code, Some((!expected.is_empty()).into()));
}

#[test]
fn every_fault_is_reported_at_once_with_its_fix() {
    let db = Postgres::start();
    let project = Project::new(&db.url(), &recorder("record", "stripe"));
    assert_failures(&project, &[]);

    project.write("broken.wasm", "not a module");
    project.write("migrations/001_orders.sql", "CREATE TABLE orders (id text)");
    let config = [
        "disk_reserve = '1000 TiB'\n",
        "[tls]\ncertificate = 'absent.pem'\nkey = 'absent.pem'\n",
        "[databases.spare]\nurl = { env = 'SPARE_URL' }\n",
        &source("a", "strpe", ""),
        &source("b", "discord", ""),
        "[sources.c]\nprovider = 'stripe'\nsecrets = [{ text = 'old', expires = 2020-01-01 }]\n",
        "[sources.d]\nprovider = 'sns'\n",
        &source("e", "stripe", "paths = ['/webhooks/stripe/']"),
        "[handlers.h]\nsource = 'e'\nevents = ['*']\nmodule = 'broken.wasm'\n",
    ];
    project.configure(&config.concat());
    assert_failures(
        &project,
        &[
            ("source a", "did you mean `stripe`?"),
            ("source b", "copy it again from the provider"),
            ("source c", "add a current one"),
            ("source d", "`topic_arns` is missing"),
            ("paths", "change the `paths` of one"),
            ("database default", "run `hookmoor migrate`"),
            ("database spare", "`SPARE_URL` is unset; export it"),
            ("handler h", "give the .wasm that the build made"),
            ("tls", "`tls.certificate` must be a PEM chain"),
            ("disk", "free some space"),
        ],
    );
}

#[test]
fn a_mistake_in_the_config_is_named_with_its_line() {
    for (setting, advice) in [
        ("tolerence = '5m'", "line 6: unknown key `tolerence`; did you mean `tolerance`?"),
        ("filter = { livemode = true }", "write \"/livemode\""),
        ("filter = { '/account' = [] }", "line 6: an empty list matches nothing"),
        ("allow_from = ['192.0.2']", "is not an IP address"),
    ] {
        assert_failures(&project(&stripe(setting)), &[("config", advice)]);
    }
    assert_failures(&project(&stripe("allow_from = []")), &[("source stripe", "remove it")]);
}

#[test]
fn a_database_that_is_down_is_reported() {
    let mut db = Postgres::start();
    let project = Project::new(&db.url(), "");
    db.stop();
    assert_failures(&project, &[("database default", "start it, or correct its `url`")]);
}
