//! Sources that take anything, traffic in the background, and a look at what is on disk.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::load::Stop;
use crate::harness::script::*;
use crate::harness::*;

/// `mail` takes batches, for the handler `mailer`. `open` takes any body, and has no handler.
pub const OPEN: &str = r#"
    [sources.mail]
    provider = "sendgrid"
    unauthenticated = true
    [sources.open]
    provider = "stripe"
    unauthenticated = true
    [handlers.mailer]
    source = "mail"
    events = ["*"]
    module = "guest.wasm"
"#;

/// At the end of the config of a test that is about the file itself, so that it has one in both passes.
pub const IN_A_FILE: &str = "\n[inbox]";

/// The usual source `stripe`, with more keys.
pub fn stripe(more: &str) -> String {
    format!("[sources.stripe]\nprovider = 'stripe'\nsecrets = ['{STRIPE_SECRET}']\n{more}\n")
}

/// An item of a batch, which adds its id to `effects`.
pub fn item(id: &str, email: &str) -> Value {
    json!({ "sg_event_id": id, "event": "open", "email": email, "steps": [queue_effect()] })
}

pub fn batch(items: &[&Value]) -> Webhook {
    Webhook::unsigned("/webhooks/mail", json!(items).to_string())
}

pub fn gzipped(webhook: Webhook) -> Webhook {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&webhook.body).unwrap();
    Webhook { body: encoder.finish().unwrap(), ..webhook }.with("content-encoding", "gzip")
}

/// An event that adds its id to `effects`, with so many bytes that do not compress.
pub fn bulky(id: &str, bytes: usize) -> Webhook {
    let filler: String = std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect();
    let body = json!({ "id": id, "type": "test", "steps": [queue_effect()], "filler": filler });
    Webhook::stripe(body.to_string())
}

/// Whether any file of the data folder, or any row of a shared inbox, has these bytes. Compression leaves a text readable the first
/// time that it occurs in a body, if it repeats no four letters of anything before it.
pub fn is_on_disk(project: &Project, bytes: impl AsRef<[u8]>) -> bool {
    let in_rows = project.shared_inbox.as_ref().is_some_and(|url| {
        let dump = project.program("pg_dump", &[url, "--exclude-table-data=*.modules"]).output();
        String::from_utf8(dump.unwrap().stdout).unwrap().contains(&hex::encode(&bytes))
    });
    let files = walkdir::WalkDir::new(project.path("data")).into_iter().flatten();
    let mut contents = files.filter_map(|file| fs::read(file.path()).ok());
    in_rows || contents.any(|contents| memchr::memmem::find(&contents, bytes.as_ref()).is_some())
}

#[track_caller]
pub fn answer(engine: &Engine, id: &str) -> String {
    let shown = engine.try_cli(&["show", id, "--json"]).stdout;
    let first = serde_json::Deserializer::from_slice(&shown).into_iter::<Value>().next();
    first.unwrap().unwrap()["answer"].as_str().unwrap().to_owned()
}

pub fn in_background(project: &Project, args: &[&str]) -> Child {
    project.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Starts something, and returns once the engine is held at a point. Turning the fault off lets it go.
pub fn hold_at<T>(project: &Project, point: &str, start: impl FnOnce() -> T) -> T {
    let held = project.path(&format!("faults/held-{point}"));
    let _ = fs::remove_file(&held);
    project.fault(&format!("hold-{point}"), true);
    let started = start();
    until(point, || held.exists());
    started
}

/// Does `work` while four senders post, each requiring a 200. Returns their ids, sorted.
pub fn amid_traffic(engine: &Engine, prefix: &str, work: impl FnOnce()) -> Vec<String> {
    let (sent, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let id = |number| format!("{prefix}_{number:07}");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let next = || (!stop.load(SeqCst)).then(|| plain(&id(sent.fetch_add(1, SeqCst))));
            scope.spawn(move || engine.accept(std::iter::from_fn(next)));
        }
        let _stop = Stop(&stop);
        until("traffic to flow", || sent.load(SeqCst) > 8);
        work();
    });
    (0..sent.into_inner()).map(id).collect()
}
