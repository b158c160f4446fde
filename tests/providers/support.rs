//! Projects with no database, and short ways to ask what an engine did with a request.

use serde_json::Value;

use crate::harness::*;

/// Valid as text, hex and base64.
pub const SECRET: &str = "00112233445566778899aabbccddeeff";
pub const PUBLIC_URL: &str = "https://hooks.example.test/in";
pub const FORM: &str = "application/x-www-form-urlencoded";

/// A source with [`SECRET`].
pub fn source(name: &str, provider: &str, more: &str) -> String {
    format!("[sources.{name}]\nprovider = '{provider}'\nsecrets = ['{SECRET}']\n{more}\n")
}

/// The source that [`Webhook::stripe`] signs for.
pub fn stripe(more: &str) -> String {
    source("stripe", "stripe", more).replace(SECRET, STRIPE_SECRET)
}

/// A handler that puts each event's id and JSON in `seen`.
pub fn recorder(name: &str, source: &str) -> String {
    format!(
        "[handlers.{name}]\nsource = '{source}'\nevents = ['*']\nmodule = 'builtin:sql'\n\
         settings.statement = 'INSERT INTO seen VALUES ($2, $1::json::text)'\n"
    )
}

/// Writes a config with the addresses, and nothing else but `config`.
pub fn configure(project: &Project, config: &str) {
    let addresses = format!("listen = '{}'\nadmin.listen = '127.0.0.1:0'", project.intake);
    project.write("hookmoor.toml", format!("{addresses}\n{config}"));
}

pub fn project(config: &str) -> Project {
    let project = Project::empty();
    configure(&project, config);
    project
}

/// Oldest first.
pub fn events(engine: &Engine, source: &str) -> Vec<Value> {
    let mut events = engine.json(&["events", "--source", source, "--limit", "1000"]);
    events.reverse();
    events
}

pub fn column<'a>(rows: &'a [Value], field: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[field].as_str().unwrap()).collect()
}

/// Requires that the sender hears only the status, and the operator the reason. Gives the detail.
#[track_caller]
pub fn refused(engine: &Engine, webhook: &Webhook, status: u16, reason: &str) -> String {
    let response = engine.send(webhook);
    assert_eq!((response.status, response.text()), (status, String::new()));
    let rejection = engine.json(&["rejections", "--limit", "1"]).remove(0);
    assert_eq!((&rejection["status"], &rejection["reason"]), (&status.into(), &reason.into()));
    rejection["detail"].as_str().unwrap().to_owned()
}

#[expect(deprecated, reason = "it is the one that the engine is built with")]
pub fn crypto() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
