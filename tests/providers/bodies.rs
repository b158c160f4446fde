//! Bodies as they really arrive.

use std::io::Write;
use std::net::Shutdown;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::signers::mailgun_signature;
use super::support::*;
use crate::harness::script::GUEST;
use crate::harness::*;

const LIMIT: usize = 25 << 20;

fn send_chunks<'a>(
    engine: &Engine,
    webhook: &Webhook,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> u16 {
    let mut connection = engine.connect();
    connection.0.write_all(&webhook.head("transfer-encoding: chunked")).unwrap();
    for chunk in chunks.into_iter().chain([&[][..]]) {
        let frame = [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        // A refusal may come before the end of the body.
        let _ = connection.0.write_all(&frame);
    }
    connection.response().unwrap().status
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn multipart(webhook: impl FnOnce(Vec<u8>) -> Webhook, fields: &[(&str, &[u8])]) -> Webhook {
    let parts = fields.iter().flat_map(|(name, value)| {
        let head = format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
        [head.as_bytes(), value, b"\r\n"].concat()
    });
    webhook(parts.chain(*b"--edge--\r\n").collect())
        .with("content-type", "multipart/form-data; boundary=edge")
}

/// Many small objects, which cost a parser far more memory than one long string.
fn push_of(size: usize) -> String {
    let commit = r#"{"id":"0a1b2c3d","author":{"name":"Ada"},"added":["a.rs","b.rs"],"size":1},"#;
    let intent = r#"{"id":"pi_1","amount":1,"currency":"eur","customer":"cus_1","metadata":{}}"#;
    let commits = commit.repeat(size / commit.len() - 3);
    let json = format!(r#"{{"commits":[{commits}null],"created":1,"data":{{"object":{intent}}}}}"#);
    let padding = " ".repeat(size - json.len());
    json + &padding
}

#[test]
fn the_largest_body_is_parsed_by_a_handler_and_one_byte_more_is_refused() {
    let db = Postgres::start();
    let handler = "[handlers.tree]\nsource = 'github'\nevents = ['push']\nmodule = 'demo.wasm'";
    let project = Project::new(&db.url(), handler);
    project.write("demo.wasm", module("demo"));
    let engine = project.start();

    let largest = Webhook::github("push", "whole", push_of(LIMIT));
    assert_eq!(engine.post(&largest), 200);
    let chunked = largest.with("x-github-delivery", "chunked");
    assert_eq!(send_chunks(&engine, &chunked, chunked.body.chunks(1 << 16)), 200);
    engine.until_idle();
    assert_eq!(db.run("SELECT event_id FROM payment_events ORDER BY 1"), ["chunked", "whole"]);
    assert_eq!(engine.attempts("whole").len(), 1);

    let over = Webhook::github("push", "over", push_of(LIMIT + 1));
    assert_eq!(send_chunks(&engine, &over, over.body.chunks(1 << 16)), 413);
    let mut connection = engine.connect();
    connection.0.write_all(&over.head(&format!("content-length: {}", LIMIT + 1))).unwrap();
    assert_eq!(connection.response().unwrap().status, 413);
    assert_eq!(column(&engine.json(&["rejections"]), "reason"), ["too_large"; 2]);
}

#[test]
fn a_character_split_between_chunks_is_stored_whole_and_a_body_cut_short_not_at_all() {
    let engine = project(&stripe("")).start();
    let whole = Webhook::stripe(r#"{"id":"evt_1","note":"👍"}"#);
    let (first, second) = whole.body.split_at(whole.body.len() - 4);
    assert_eq!(send_chunks(&engine, &whole, [first, second]), 200);
    assert_eq!(engine.cli_bytes(&["show", "evt_1", "--raw"]), whole.body);

    // What does arrive is validly signed, so only the framing can give it away.
    let cut = Webhook::payment("evt_2");
    let chunk = format!("{:x}\r\n", cut.body.len());
    for head in [
        cut.head(&format!("content-length: {}", cut.body.len() + 1)),
        [cut.head("transfer-encoding: chunked"), chunk.into()].concat(),
    ] {
        let mut connection = engine.connect();
        connection.0.write_all(&[head, cut.body.clone()].concat()).unwrap();
        connection.0.shutdown(Shutdown::Write).unwrap();
        assert!(connection.response().map_or(true, |response| response.status == 400));
    }
    engine.accept([Webhook::payment("evt_3")]);
    assert_eq!(column(&events(&engine, "stripe"), "id"), ["evt_1", "evt_3"]);
}

#[test]
fn json_reaches_the_handler_however_it_is_wrapped_and_the_raw_bytes_are_kept() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), &recorder("record", "github"));
    let json = r#"{"id": 820982911946154509, "note": "é + &"}"#;
    let form =
        form_urlencoded::Serializer::new(String::new()).append_pair("payload", json).finish();
    let requests = [
        ("bom", Webhook::github("push", "bom", format!("\u{FEFF}{json}"))),
        ("form", Webhook::github("push", "form", form).with("content-type", FORM)),
        ("plain", Webhook::github("push", "plain", json).with("content-type", "text/plain")),
        ("unlabelled", Webhook::github("push", "unlabelled", json).without("content-type")),
    ];
    for (id, request) in &requests {
        assert_eq!(engine.post(request), 200);
        assert_eq!(engine.cli_bytes(&["show", id, "--raw"]), request.body);
    }
    engine.until_idle();
    assert_eq!(db.run("SELECT value FROM seen"), [json; 4]);
}

#[test]
fn a_multipart_body_that_is_not_utf8_reaches_the_handler_as_the_same_bytes() {
    let db = Postgres::start();
    let config = GUEST.replace("stripe", "github") + &source("mailgun", "mailgun", "");
    let engine = Engine::start(&db.url(), &config);

    let insert = "INSERT INTO seen VALUES ($1, encode($2, 'hex'))";
    let script = json!({ "steps": [{ "execute": [insert, ["id", "raw_body"]] }] }).to_string();
    let fields = [("payload", script.as_bytes()), ("text", b"caf\xE9")];
    let request = multipart(|body| Webhook::github("push", "latin", body), &fields);
    assert_eq!(engine.post(&request), 200);
    engine.until_idle();
    assert_eq!(db.run("SELECT value FROM seen"), [hex::encode(&request.body)]);

    let signature = mailgun_signature("token-1");
    let signed = |name| (name, signature[name].as_str().unwrap().as_bytes());
    let fields = [fields[1], signed("timestamp"), signed("token"), signed("signature")];
    let mail = multipart(|body| Webhook::unsigned("/webhooks/mailgun", body), &fields);
    assert_eq!(engine.post(&mail), 200);
    let stored = events(&engine, "mailgun");
    assert_eq!(engine.cli_bytes(&["show", column(&stored, "id")[0], "--raw"]), mail.body);
}

#[test]
fn a_source_says_which_bytes_of_a_gzipped_body_are_signed() {
    let engine = project("").start();
    let plain = |id| Webhook::payment(id).with("content-encoding", "gzip");
    let signed_then_packed = |id| Webhook { body: gzip(&plain(id).body), ..plain(id) };
    let packed_then_signed =
        |id| signed_then_packed(id).signed_by_stripe(STRIPE_SECRET, unix_now());

    for (setting, statuses) in
        [("either", [200, 200]), ("compressed", [401, 200]), ("decompressed", [200, 401])]
    {
        configure(&engine, &stripe(&format!("gzip_signed = '{setting}'")));
        engine.cli(&["reload"]);
        let requests = [signed_then_packed("evt_1"), packed_then_signed("evt_2")];
        assert_eq!(requests.map(|request| engine.post(&request)), statuses, "{setting}");
    }
    assert_eq!(column(&events(&engine, "stripe"), "id"), ["evt_1", "evt_2"]);
    assert_eq!(engine.cli_bytes(&["show", "evt_1", "--raw"]), signed_then_packed("evt_1").body);
}

#[test]
fn a_gzipped_body_may_expand_to_the_limit_and_no_further() {
    let engine = project(&stripe("max_body = '1 MiB'")).start();
    let of_size = |size| {
        let plain = Webhook::stripe(" ".repeat(size)).with("content-encoding", "gzip");
        Webhook { body: gzip(&plain.body), ..plain }
    };
    engine.accept([of_size(1 << 20)]);
    assert_contains(refused(&engine, &of_size((1 << 20) + 1), 413, "too_large"), "`max_body`");
}
