//! Who is let in, and what the operator is told about the rest.

use jiff::SignedDuration;
use serde_json::json;

use super::*;

const PUBLIC_KEYS: [&str; 4] = ["discord", "paypal", "sendgrid", "sns"];

fn secret_pair(provider: &str) -> [String; 2] {
    let user = if provider == "postmark" { "user:" } else { "" };
    [SECRET, "ffeeddccbbaa99887766554433221100"].map(|secret| format!("{user}{secret}"))
}

#[test]
fn every_preset_accepts_what_it_signs_and_nothing_forged() {
    for name in preset_names().filter(|name| !PUBLIC_KEYS.contains(name)) {
        let [ours, theirs] = secret_pair(name).map(|secret| source_with(name, &secret, options()));
        let post = Post::signed(&ours, r#"{"amount":100}"#);
        assert_eq!(post.accepted(&ours).key, Some(0), "{name}");
        assert_eq!(post.refused(&theirs).status, 401, "{name}");
        let refusal = Post::new("{}").refused(&ours);
        let status = if matches!(name, "shopify" | "postmark") { 401 } else { 400 };
        assert_eq!((refusal.status, refusal.reason), (status, "no_signature"), "{name}");
        if !matches!(name, "gitlab" | "mailgun" | "postmark") {
            let refusal = post.replace(r#""amount":100"#, r#""amount":900"#).refused(&ours);
            assert_eq!(refusal.reason, "wrong_signature", "{name}");
        }
    }
}

#[test]
fn no_damage_to_a_request_panics_or_yields_broken_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["", ",", "=", "é", "\"", "{", "]", " ", "%", ":", "\\", "9999999999999999999999"];
    for name in preset_names().filter(|name| !PUBLIC_KEYS.contains(name)) {
        let endpoint = source_with(name, &secret_pair(name)[0], options());
        let original = Post::signed(&endpoint, r#"{"id":"é","entry":[{},[]],"data":{"id":1.5}}"#);
        for _ in 0..100 {
            let mut post = original.clone();
            let mut body = String::from_utf8(post.body.clone()).unwrap();
            let choice = random.usize(..=post.headers.len());
            let text = post.headers.get_mut(choice).map_or(&mut body, |(_, value)| value);
            let [start, end] = {
                let at = random.usize(..text.len());
                [at, at + random.usize(..3)].map(|at| text.floor_char_boundary(at))
            };
            text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
            let post = post.body(body);
            if let Verdict::Authentic(_) = post.verdict(&endpoint) {
                for json in post.json(&endpoint) {
                    serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
                }
            }
        }
    }
}

#[test]
fn every_signature_is_tried_against_every_secret() {
    let keys = vec![key("newer"), key(SECRET)];
    let both = Endpoint::new(&preset("stripe").unwrap(), keys, options()).unwrap();
    let good = hex::encode(hmac_sha256(SECRET.as_bytes(), "1800000000.{}"));
    let other = "ab".repeat(32);
    let post =
        |rest: String| Post::new("{}").header("stripe-signature", &format!("t=1800000000,{rest}"));
    assert_eq!(post(format!("v1={good},v1={other}")).accepted(&both).key, Some(1));
    assert_eq!(post(format!("v1={other},v1=x,v1={good}")).accepted(&both).key, Some(1));
    assert_eq!(post(format!("v0={good}")).refused(&both).reason, "malformed_signature");
    assert_eq!(post(format!("t=1,v1={good}")).refused(&both).status, 401);
}

#[test]
fn a_signed_timestamp_of_400_digits_is_refused() {
    let time = "9".repeat(400);
    let mac = hex::encode(hmac_sha256(SECRET.as_bytes(), format!("{time}.{{}}")));
    let post = Post::new("{}").header("stripe-signature", &format!("t={time},v1={mac}"));
    assert_eq!(post.refused(&source("stripe")).status, 401);
}

#[test]
fn a_stale_request_is_told_from_a_forged_one_and_a_source_can_allow_it() {
    let post = Post::signed(&source("stripe"), "{}");
    let later = NOW + SignedDuration::from_hours(4);
    let Verdict::Refused(refusal) = post.verdict_at(&source("stripe"), later) else {
        panic!("accepted")
    };
    assert!(refusal.detail.starts_with("signature good, timestamp stale: 14400 s old"));
    for text in ["24h", "off"] {
        let tolerance = Some(text.to_owned().try_into().unwrap());
        let patient = source_with("stripe", SECRET, Options { tolerance, ..options() });
        assert!(matches!(post.verdict_at(&patient, later), Verdict::Authentic(_)));
    }
}

#[test]
fn linears_retries_pass_with_their_first_timestamp_unless_it_is_from_before_the_source_was_served()
{
    let (linear, hours) = (source("linear"), SignedDuration::from_hours);
    let first =
        Post::signed(&linear, json!({ "webhookTimestamp": NOW.as_millisecond() }).to_string());
    let passes = |endpoint: &Endpoint, served_since: Timestamp, now: Timestamp| {
        let retry = Post { served_since: Some(served_since), ..first.clone() };
        matches!(retry.verdict_at(endpoint, now), Verdict::Authentic(_))
    };
    let last_retry = NOW + hours(7) + SignedDuration::from_mins(1);
    assert!(passes(&linear, NOW - hours(24), last_retry));
    assert!(!passes(&linear, NOW + hours(1), last_retry));
    assert!(!passes(&linear, NOW - hours(24), NOW + hours(9)));
    assert!(!passes(&linear, NOW - hours(24), NOW - hours(1)));

    let tolerance = Some("5m".to_owned().try_into().unwrap());
    let strict = source_with("linear", SECRET, Options { tolerance, ..options() });
    assert!(!passes(&strict, NOW - hours(24), last_retry));
}

#[test]
fn an_expired_secret_neither_verifies_nor_signs() {
    let keys = vec![Key { expires: Some(NOW), ..key(SECRET) }];
    let expired = Endpoint::new(&preset("vercel").unwrap(), keys, options()).unwrap();
    let post = Post::signed(&source("vercel"), "{}");
    assert_eq!(post.refused(&expired).reason, "expired_secret");
    let before = NOW - SignedDuration::from_secs(1);
    assert!(matches!(post.verdict_at(&expired, before), Verdict::Authentic(_)));
    assert!(matches!(expired.sign(Draft::default(), NOW), Err(SignError::Expired)));
}

#[test]
fn the_secret_chooses_the_scheme_so_a_request_cannot_downgrade_it() {
    let secret = format!("whsec_{SECRET}");
    let gitlab = source_with("gitlab", &secret, options());
    Post::signed(&gitlab, "{}").accepted(&gitlab);
    Post::new("{}").header("x-gitlab-token", &secret).refused(&gitlab);
    let paystack = source_with("paystack", &secret, options());
    Post::signed(&paystack, "{}").accepted(&paystack);
    let mac = keys::Mac::new(keys::Hash::Sha512, secret.as_bytes()).of(&["{}"]);
    Post::new("{}").header("x-paystack-signature", &hex::encode(mac)).refused(&paystack);
}

#[test]
fn a_signed_url_is_the_public_one_whatever_a_proxy_says() {
    let twilio = source("twilio");
    for host in ["hooks.example.test", "hooks.example.test:443"] {
        let text = format!("https://{host}/in?x=a%20bA1B 2");
        let mac = keys::Mac::new(keys::Hash::Sha1, SECRET.as_bytes()).of(&[text]);
        let post = Post { query: "x=a%20b".into(), path: "/inner".into(), ..Post::new("B=+2&A=1") };
        post.header("content-type", FORM)
            .header("x-forwarded-host", "other.example.test")
            .header("x-twilio-signature", &base64(mac))
            .accepted(&twilio);
    }
}

#[test]
fn a_twilio_get_has_its_query_as_json() {
    let mac = keys::Mac::new(keys::Hash::Sha1, SECRET.as_bytes()).of(&[URL, "?CallStatus=ringing"]);
    let post =
        Post { method: Some("GET".into()), query: "CallStatus=ringing".into(), ..Post::new("") };
    let post = post.header("x-twilio-signature", &base64(mac));
    assert_eq!(post.json(&source("twilio")), [r#"{"CallStatus":"ringing"}"#]);
}

#[test]
fn hubspot_signs_its_url_with_some_escapes_decoded() {
    let mac = hmac_sha256(SECRET.as_bytes(), format!("POST{URL}?to=a@b%20c:[]1800000000000"));
    Post { query: "to=a%40b%20c%3A".into(), ..Post::new("[]") }
        .header("x-hubspot-request-timestamp", "1800000000000")
        .header("x-hubspot-signature-v3", &base64(mac))
        .accepted(&source("hubspot"));
}

#[test]
fn a_refusal_names_the_url_that_was_signed() {
    let public_url = Some(format!("{URL}/"));
    let post =
        Post::signed(&source_with("square", SECRET, Options { public_url, ..options() }), "{}");
    let refusal = post.refused(&source("square"));
    assert_eq!(refusal.reason, "wrong_url");
    assert!(refusal.detail.contains("/in/, not"));
}

#[test]
fn unsigned_handshakes_are_answered_only_in_their_exact_shape() {
    let form = |body| Post::new(body).header("content-type", FORM);
    assert_eq!(form("ssl_check=1&token=x").handshake(&source("slack")).status, 200);
    Post::new(r#"{"type":"url_verification","challenge":"x"}"#).refused(&source("slack"));
    assert_eq!(form("webhook_id=12").handshake(&source("woocommerce")).status, 200);
    form("webhook_id=12&order=1").refused(&source("woocommerce"));
    let query = "hub.mode=subscribe&hub.challenge=7&hub.verify_token=".into();
    let get = Post { method: Some("GET".into()), query, ..Post::new("") };
    assert_eq!(get.refused(&source("meta")).reason, "wrong_token");
}

#[test]
fn a_standard_challenge_is_answered_with_a_derived_key() {
    let endpoint = source_with("svix", &format!("whsec_{}", base64("key")), options());
    let answer = Post::new("").header("webhook-challenge", "abc").handshake(&endpoint);
    let mac = base64(hmac_sha256(&hmac_sha256(b"key", "wev-v1"), "abc"));
    assert_eq!(answer.headers, [("webhook-challenge-response".into(), format!("v1,{mac}"))]);
}

#[test]
fn an_echo_in_a_json_answer_is_escaped() {
    let zoom = source("zoom");
    let body = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"a\"b"}}"#;
    let answer = Post::signed(&zoom, body).handshake(&zoom);
    assert_eq!(text_at(str::from_utf8(&answer.body).unwrap(), "/plainToken").unwrap(), "a\"b");
}

#[test]
fn sending_to_github_needs_a_type_and_takes_it_with_or_without_its_action() {
    let github = source("github");
    let error = github.sign(Draft::default(), NOW).err().unwrap();
    assert!(error.to_string().contains("--type"));
    for kind in ["pull_request", "pull_request.closed"] {
        let signed =
            github.sign(Draft { kind: Some(kind.into()), ..Draft::default() }, NOW).unwrap();
        assert!(signed.headers.contains(&("x-github-event".into(), "pull_request".into())));
    }
}
