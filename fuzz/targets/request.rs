//! Any request to any preset gets a sound verdict.
//!
//! An input is a byte that picks the preset, a byte of flags, and then a query, header lines, an
//! empty line and a body. In a header's value, `@` stands for what the provider would have sent.

#![no_main]

use std::io::Write;
use std::sync::LazyLock;

use hookmoor_fuzz::providers::*;
use jiff::Timestamp;
use serde_json::value::RawValue;

/// Signs the body first, which is the only way to the code behind the check.
const SIGNED: u8 = 1;
/// Sends it to a source with no secret, so that providers with a private key get that far too.
const OPEN: u8 = 2;
const GZIP: u8 = 4;
const GET: u8 = 8;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const SECRET: &str = "a0b1c2d3e4f5a6b7c8d9e0f1a2b3c4d5a0b1c2d3e4f5a6b7c8d9e0f1a2b3c4d5";

static ENDPOINTS: LazyLock<Vec<[Endpoint; 2]>> = LazyLock::new(|| {
    preset_names().map(|name| [endpoint(name, false), endpoint(name, true)]).collect()
});

fn endpoint(name: &str, unauthenticated: bool) -> Endpoint {
    let secrets = match name {
        _ if unauthenticated => vec![],
        "sns" | "paypal" => vec![],
        "postmark" => vec![format!("user:{SECRET}")],
        "sendgrid" => vec![format!("04{SECRET}{SECRET}")],
        "gitlab" | "openai" | "paystack" => vec![format!("whsec_{SECRET}"), SECRET.into()],
        "standard_webhooks" => vec![SECRET.into(), format!("whpk_{}", &SECRET[..43])],
        _ => vec![SECRET.into()],
    };
    let options = Options {
        // Square is left to find its URL in the Host header.
        public_url: (name != "square").then(|| "https://hooks.example.test/in".into()),
        verify_token: Some("token".into()),
        webhook_id: Some("hook".into()),
        endpoint_id: Some("endpoint".into()),
        topic_arns: vec!["arn:aws:sns:eu-west-1:1:t".into()],
        max_body: 1 << 20,
        trust_batches: true,
        unauthenticated,
        ..Options::default()
    };
    let keys = secrets.into_iter().map(|text| Key { text, expires: None }).collect();
    Endpoint::new(&preset(name).unwrap(), keys, options).unwrap()
}

fn build(endpoint: &Endpoint, flags: u8, input: &[u8]) -> Option<Signed> {
    let end = memchr::memmem::find(input, b"\n\n")?;
    let (head, body) = (String::from_utf8_lossy(&input[..end]), input[end + 2..].to_vec());
    let mut lines = head.lines();
    let query = lines.next().unwrap_or_default();
    let headers: Vec<_> = lines.filter_map(|line| line.split_once(": ")).collect();

    let mut request = Signed { query: String::new(), headers: Vec::new(), body };
    if flags & SIGNED != 0 {
        let content_type = headers.iter().find(|(name, _)| *name == "content-type");
        let draft = Draft {
            path: "/in".into(),
            body: request.body,
            kind: Some("thing".into()),
            id: Some("id".into()),
            content_type: content_type.map(|(_, value)| (*value).into()),
        };
        request = endpoint.sign(draft, NOW).ok()?;
    }
    request.query += query;
    for (name, value) in headers {
        match request.headers.iter_mut().find(|(other, _)| other == name) {
            Some((_, genuine)) => *genuine = value.replacen('@', genuine, 2),
            None => request.headers.push((name.into(), value.into())),
        }
        request.headers.iter_mut().for_each(|(_, it)| it.truncate(it.floor_char_boundary(8192)));
    }
    if flags & GZIP != 0 {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&request.body).unwrap();
        request.body = encoder.finish().unwrap();
        request.headers.push(("content-encoding".into(), "gzip".into()));
    }
    Some(request)
}

fn check_events(Authentic { events, derived, .. }: &Authentic, body: &[u8]) {
    assert!(!events.is_empty());
    for Found { id, kind, dedup, alias, ordering_key, json, .. } in events {
        for name in [dedup, alias, ordering_key].into_iter().flatten().chain([id, kind]) {
            assert!((1..=255).contains(&name.len()) && !name.contains(char::is_control));
        }
        if *json != JsonAt::Nowhere {
            let json = json.read(body, derived.as_bytes()).unwrap();
            serde_json::from_str::<&RawValue>(&json).unwrap();
        }
    }
}

/// By the parser that the HTTP client uses.
fn check_url(url: &str) {
    let url = url::Url::parse(url).unwrap();
    let host = url.host_str().unwrap();
    assert!(host == "sns.eu-west-1.amazonaws.com" || host.ends_with(".paypal.com"));
    assert!(url.scheme() == "https" && url.port().is_none() && url.username().is_empty());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[preset, flags, ref input @ ..] = input else { return };
    let endpoint =
        &ENDPOINTS[usize::from(preset) % ENDPOINTS.len()][usize::from(flags & OPEN != 0)];
    let Some(Signed { query, headers, body }) = build(endpoint, flags, input) else { return };
    let headers: Vec<_> = headers.iter().map(|(name, value)| (&**name, value.as_bytes())).collect();
    let request = Request {
        method: if flags & GET == 0 { "POST" } else { "GET" },
        path: "/in",
        query: &query,
        headers: &headers,
        body: &body,
        ..Request::default()
    };
    match endpoint.verify(&request, NOW) {
        Verdict::Authentic(authentic) => {
            // The fuzzer can learn a plain token from the requests that it has had signed.
            let has_token = headers.iter().any(|(name, _)| endpoint.is_credential(name));
            assert!(flags & (SIGNED | OPEN) != 0 || has_token, "a forgery was accepted");
            check_events(&authentic, &body);
        }
        Verdict::Handshake { then_get, .. } => then_get.iter().for_each(|url| check_url(url)),
        Verdict::NeedsCertificate(url) => check_url(&url),
        Verdict::Refused(refusal) => assert!(matches!(refusal.status, 400 | 401 | 413)),
    }
});
