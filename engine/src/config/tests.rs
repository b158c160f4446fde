use std::path::Path;
use std::time::Duration;

use super::*;

const GOOD: &str = r#"[databases.default]
url = "postgres://user:hunter2@127.0.0.1/app"

[sources.shop]
provider = "stripe"
secrets = ["whsec_hunter2"]

[handlers.payments]
source = "shop"
events = ["payment_intent.*"]
module = "builtin:stripe"
"#;

fn load(text: &str) -> Result<Config, ConfigError> {
    ConfigFile::parse(Path::new("site/hookmoor.toml"), text.to_owned())?.resolve()
}

#[test]
fn an_error_names_the_file_the_line_and_the_fix() {
    let cases = [
        ("secrets", "secret", "line 6: unknown key `secret`; did you mean `secrets`?"),
        ("[handlers", "[handler", "line 8: unknown key `handler`; did you mean `handlers`?"),
        ("\"stripe\"", "\"strpe\"", "line 5: unknown provider `strpe`; did you mean `stripe`?"),
        (
            "\"shop\"",
            "\"shopp\"",
            "line 9: handler `payments`: there is no source `shopp`; did you mean `shop`?",
        ),
        (
            ":stripe",
            ":strip",
            "line 11: handler `payments`: there is no built-in `strip`; did you mean `stripe`?",
        ),
        ("module = \"builtin:stripe\"", "", "line 8: this table needs `module`; add it"),
        ("\"payment_intent.*\"", "", "line 10: handler `payments`: `events` is empty"),
        (
            "databases.default",
            "databases.main",
            "line 8: handler `payments`: there is no database `default`",
        ),
        (
            "events",
            "retry = { first = \"soon\" }\nevents",
            "line 10: `soon` is not a duration such as",
        ),
        (
            "events",
            "retry = { attempts = \"3\" }\nevents",
            "line 10: this value must be a whole number without quotes",
        ),
        (
            "events",
            "retry = { atempts = 3 }\nevents",
            "line 10: unknown key `atempts`; did you mean `attempts`?",
        ),
        ("\"whsec_hunter2\"", "\"\"", "line 6: source `shop`: the text in the config is empty"),
        ("\"whsec_hunter2\"", "{ evn = \"A\" }", "line 6: unknown key `evn`; "),
        ("[\"whsec_hunter2\"]", "[]", "line 4: source `shop`: there is no secret"),
        (
            "postgres://",
            "mysql://",
            "line 2: the URL of database `default`: it is not a Postgres URL",
        ),
        ("sources.shop", "sources.\"a b\"", "line 4: `a b` is not a name of"),
    ];
    for (from, to, expected) in cases {
        let error = load(&GOOD.replace(from, to)).err().expect(expected).to_string();
        assert!(error.starts_with(&format!("site/hookmoor.toml, {expected}")), "{error}");
    }
}

#[test]
fn an_error_never_quotes_a_secret() {
    let cases = [
        ("\"whsec_hunter2\"", "whsec_hunter2"),
        ("hunter2\"]", "hunter2]"),
        ("\"whsec_hunter2\"", "[\"whsec_hunter2\"]"),
        ("[databases.default]\nurl", "[databases]\ndefault"),
        ("127.0.0.1/", "127.0.0.1:port/"),
    ];
    for (from, to) in cases {
        let error = load(&GOOD.replace(from, to)).err().expect(to).to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let config = load(&format!("\u{FEFF}{}", GOOD.replace('\n', "\r\n\r\n"))).unwrap();
    assert_eq!(&*config.source_at("/webhooks/shop/").unwrap().handlers[0].name, "payments");
}

#[test]
fn the_defaults_are_private_and_outlast_a_load_balancers_idle_timeout() {
    let fixed = load(GOOD).unwrap().fixed;
    assert!(fixed.listen.ip().is_loopback() && fixed.admin_listen.ip().is_loopback());
    assert!(fixed.keep_alive > Duration::from_mins(10));
    assert_eq!(fixed.data_dir.0, Path::new("site/data"));
}

#[test]
fn a_star_crosses_dots() {
    let handler = load(GOOD).unwrap().handler("payments").unwrap();
    assert!(
        handler.wants("payment_intent.a.b")
            && !handler.wants("payment_intents")
            && !handler.wants("a.payment_intent.b")
    );
}

#[test]
fn an_expiry_may_be_spelled_in_any_of_tomls_ways() {
    for spelling in [
        "2027-03-01",
        "\"2027-03-01\"",
        "2027-03-01T00:00:00Z",
        "2027-03-01 01:00:00+01:00",
        "\"2027-03-01 00:00\"",
    ] {
        let config = load(
            &GOOD
                .replace("\"whsec_hunter2\"", &format!("{{ text = \"a\", expires = {spelling} }}")),
        )
        .unwrap();
        assert_eq!(
            config.sources["shop"].secrets[0].expires.unwrap().to_string(),
            "2027-03-01T00:00:00.000Z"
        );
    }
}
