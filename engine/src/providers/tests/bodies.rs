//! Bodies as they really arrive.

use std::io::Write;

use super::*;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The same event, signed while compressed and signed before compression.
fn compressed(endpoint: &Endpoint, text: &str) -> [Post; 2] {
    [Post::signed(endpoint, gzip(text)), Post::signed(endpoint, text).body(gzip(text))]
        .map(|post| post.header("content-encoding", "gzip"))
}

#[test]
fn json_is_found_behind_a_bom_and_under_any_label() {
    let stripe = source("stripe");
    for label in ["text/plain", FORM, "multipart/form-data; boundary=x"] {
        let post = Post::signed_as(&stripe, label, "\u{feff}{\"id\":\"evt_1\"}");
        assert_eq!(post.event(&stripe).id, "evt_1");
        assert_eq!(post.json(&stripe), [r#"{"id":"evt_1"}"#]);
    }
}

#[test]
fn relabelling_json_as_a_form_does_not_free_the_text_in_its_strings() {
    let github = source("github");
    let body = r#"{"title":"&payload=%7B%22action%22:%22closed%22%7D&"}"#;
    let post = Post::signed(&github, body).header("content-type", FORM);
    assert_eq!(post.json(&github), [body]);
}

#[test]
fn a_payload_form_becomes_its_json_and_any_other_an_object() {
    let github = source("github");
    let post = Post::signed_as(&github, FORM, "payload=%7B%22action%22%3A%22a+b%22%7D");
    assert_eq!(post.json(&github), [r#"{"action":"a b"}"#]);
    assert_eq!(post.event(&github).kind, "thing.a b");
    let post = Post::signed_as(&github, FORM, "b=2&a=%22&b=1&c=%E9");
    assert_eq!(post.json(&github), ["{\"a\":\"\\\"\",\"b\":[\"2\",\"1\"],\"c\":\"\u{fffd}\"}"]);
}

#[test]
fn multipart_mail_is_verified_from_its_fields_and_its_files_stay_in_the_body() {
    let mac = hex::encode(hmac_sha256(SECRET.as_bytes(), "1800000000abc"));
    let mut body = Vec::new();
    for (name, value) in [
        ("\"timestamp\"", &b"1800000000"[..]),
        ("\"token\"", b"abc"),
        ("\"subject\"", b"caf\xe9"),
        ("\"file\"; filename=\"a;b.bin\"", b"\xff\r\n\0"),
        ("signature", mac.as_bytes()),
    ] {
        write!(body, "--edge\r\nContent-Disposition: form-data; name={name}\r\n\r\n").unwrap();
        body.extend([value, b"\r\n"].concat());
    }
    body.extend(b"--edge--\r\n");
    let post = Post::new(&body).header("content-type", "multipart/form-data; boundary=\"edge\"");
    let json = &post.json(&source("mailgun"))[0];
    assert_eq!(text_at(json, "/subject").unwrap(), "caf\u{fffd}");
    assert_eq!(text_at(json, "/file/filename").unwrap(), "a;b.bin");
    let [offset, size] =
        ["/file/offset", "/file/size"].map(|at| text_at(json, at).unwrap().parse().unwrap());
    assert_eq!(&body[offset..][..size], b"\xff\r\n\0");
}

#[test]
fn an_authentic_body_that_cannot_be_parsed_is_one_event_named_by_its_content() {
    let stripe = source("stripe");
    let bodies: [&[u8]; 6] = [
        b"",
        b"<a/>",
        b"{\"id\":\"\xe9\"}",
        b"{\"id\":\"a\",}",
        b"{\"id\":\"a\"}x",
        b"{\"data\":{\"object\":[1,]}}",
    ];
    let ids = bodies.map(|body| {
        let event = Post::signed(&stripe, body).event(&stripe);
        assert_eq!((event.json, event.kind.as_str()), (JsonAt::Nowhere, "unknown"));
        event.id
    });
    assert_eq!(std::collections::BTreeSet::from(ids).len(), bodies.len());
}

#[test]
fn awkward_json_still_gives_up_its_id_and_type() {
    let stripe = source("stripe");
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    for value in [r#""x\u0000y\ud83d""#, r#"{"\ud83d":1,"object":"\udc00"}"#, "1e999", &deep] {
        let body = format!(r#"{{"data":{value},"\u0069d":"evt_1","type":"a\u0000\ud83d"}}"#);
        let event = Post::signed(&stripe, &body).event(&stripe);
        assert_eq!((event.id.as_str(), event.kind.as_str()), ("evt_1", "a?\u{fffd}"));
        assert_eq!(event.json, JsonAt::Body(0..body.len()));
    }
}

#[test]
fn text_at_follows_pointers_and_keeps_every_digit() {
    let json = r#"{"a/b":[0,{"n":12345678901234567.890}],"s":"\u00e9","o":{"x":1},"o":{"y":null}}"#;
    assert_eq!(text_at(json, "/a~1b/1/n").unwrap(), "12345678901234567.890");
    assert_eq!(text_at(json, "/s").unwrap(), "é");
    assert_eq!(text_at(json, "").unwrap(), json);
    for missing in ["/o/x", "/o/y", "/a~1b/2", "/s/0", "s"] {
        assert_eq!(text_at(json, missing), None);
    }
}

#[test]
fn the_walker_and_serde_json_agree_on_what_is_json() {
    let mut random = fastrand::Rng::with_seed(2);
    let tokens = [
        "{", "}", "[", "]", ",", ":", "\"a\"", "\"a\":", "{\"a\":", "1", "-", "true", "\"", "\\",
        "\n", " ",
    ];
    let pointers = json::Pointers::new(["/a/a", "/0/a", "/a/1"]);
    for _ in 0..50_000 {
        let text: String =
            (0..random.usize(..8)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        let valid = serde_json::from_str::<serde_json::Value>(&text).is_ok();
        assert_eq!(pointers.pick(&text).is_some(), valid, "{text}");
    }
}

#[test]
fn our_form_reader_agrees_with_the_standard_one() {
    let mut random = fastrand::Rng::with_seed(3);
    let alphabet = b"&=+%%2bC3A9z\xe9";
    for _ in 0..20_000 {
        let body: Vec<_> =
            (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        assert!(form::pairs(&body).eq(form_urlencoded::parse(&body)), "{body:?}");
    }
}

#[test]
fn gzip_may_be_signed_either_way_unless_the_source_says_which() {
    let (stripe, text) = (source("stripe"), r#"{"id":"evt_1"}"#);
    let [outer, inner] = compressed(&stripe, text);
    assert_eq!([outer.json(&stripe), inner.json(&stripe)], [[text], [text]]);
    for (gzip_signed, good, bad) in
        [(GzipSigned::Compressed, &outer, &inner), (GzipSigned::Decompressed, &inner, &outer)]
    {
        let strict = source_with("stripe", SECRET, Options { gzip_signed, ..options() });
        good.accepted(&strict);
        assert_eq!(bad.refused(&strict).reason, "wrong_signature");
    }
}

#[test]
fn gzip_expands_up_to_the_limit_and_no_further() {
    let text = format!("\"{}\"", "a".repeat(1 << 20));
    let limited = |max_body| source_with("stripe", SECRET, Options { max_body, ..options() });
    for post in compressed(&source("stripe"), &text) {
        assert_eq!(post.accepted(&limited(text.len())).derived.len(), text.len());
        assert_eq!(post.refused(&limited(text.len() - 1)).status, 413);
        assert_eq!(post.refused(&source_with("stripe", "other", options())).status, 401);
    }
}

#[test]
fn authentic_gzip_that_is_corrupt_or_already_expanded_is_kept() {
    let stripe = source("stripe");
    let post = |body: &[u8]| Post::signed(&stripe, body).header("content-encoding", "gzip");
    assert_eq!(post(&gzip("{}")[..12]).event(&stripe).json, JsonAt::Nowhere);
    assert_eq!(post(b"{}").json(&stripe), ["{}"]);
}

#[test]
fn fields_in_a_gzip_comment_prove_nothing_about_its_content() {
    let mailgun = source("mailgun");
    let captured = Post::signed_as(&mailgun, FORM, "a=1");
    let builder = flate2::GzBuilder::new().comment([&captured.body[..], b"&"].concat());
    let mut encoder = builder.write(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"timestamp=1800000000&token=new").unwrap();
    captured.body(encoder.finish().unwrap()).header("content-encoding", "gzip").refused(&mailgun);
}
