//! Providers that sign with a private key. `signer.pk8` is a key made for these tests alone.

use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};

use super::*;

const PEM: &str = include_str!("signer.pem");
const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:mail";
const SNS: &str = "https://sns.eu-west-1.amazonaws.com";

fn rsa(text: &str) -> String {
    let key = RsaKeyPair::from_pkcs8(include_bytes!("signer.pk8")).unwrap();
    let mut signed = vec![0; key.public().modulus_len()];
    key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signed)
        .unwrap();
    base64(signed)
}

fn with_certificate(post: Post) -> Post {
    Post { certificate: Certificate::from_pem(PEM.as_bytes()).ok(), ..post }
}

fn rsa_source(provider: &str, keys: Vec<Key>) -> Endpoint {
    let options =
        Options { topic_arns: vec![TOPIC.into()], webhook_id: Some("hook".into()), ..options() };
    Endpoint::new(&preset(provider).unwrap(), keys, options).unwrap()
}

fn sns_message(kind: &str, own: &[(&str, &str)]) -> Post {
    let common = [
        ("MessageId", "m-1"),
        ("Timestamp", "2027-01-15T08:00:00Z"),
        ("TopicArn", TOPIC),
        ("Type", kind),
    ];
    let mut fields: std::collections::BTreeMap<_, _> =
        common.into_iter().chain(own.iter().copied()).collect();
    let text: String = fields.iter().flat_map(|(name, value)| [name, "\n", value, "\n"]).collect();
    let (signed, url) = (rsa(&text), format!("{SNS}/a.pem"));
    fields.extend([("Signature", &*signed), ("SignatureVersion", "2"), ("SigningCertURL", &url)]);
    Post::new(serde_json::to_vec(&fields).unwrap())
}

#[test]
fn sns_asks_for_its_certificate_unless_one_is_pinned() {
    let post = sns_message("Notification", &[("Message", r#"{"eventType":"Bounce","mail":{}}"#)]);
    let fetching = rsa_source("sns", vec![]);
    assert!(
        matches!(post.verdict(&fetching), Verdict::NeedsCertificate(url) if url == format!("{SNS}/a.pem"))
    );
    assert_eq!(post.accepted(&rsa_source("sns", vec![key(PEM)])).key, Some(0));
    let post = with_certificate(post);
    assert_eq!(post.event(&fetching).kind, "Notification.Bounce");
    assert_eq!(post.replace("Bounce", "Open").refused(&fetching).reason, "wrong_signature");
}

#[test]
fn sns_follows_no_url_beyond_its_topics_host() {
    let sns = rsa_source("sns", vec![]);
    let post = sns_message("Notification", &[("Message", "")]);
    for (from, to) in [
        ("https", "http"),
        (".com/", ".com:444/"),
        (".com/", ".com@example.test/"),
        ("/a.pem", "/?a.pem"),
        ("sns.eu", "sns.s3-eu"),
    ] {
        assert_eq!(post.clone().replace(from, to).refused(&sns).reason, "untrusted_url");
    }
    assert_eq!(post.replace(":mail", ":other").refused(&sns).reason, "wrong_topic");
    let subscribe = |url: &str| {
        let fields = [("Message", "x"), ("SubscribeURL", url), ("Token", "t")];
        with_certificate(sns_message("SubscriptionConfirmation", &fields))
    };
    let own = format!("{SNS}/?Token=t");
    assert!(
        matches!(subscribe(&own).verdict(&sns), Verdict::Handshake { then_get, .. } if then_get == Some(own))
    );
    assert_eq!(subscribe("https://example.test/").refused(&sns).reason, "untrusted_url");
}

#[test]
fn lines_of_an_sns_message_cannot_become_its_id() {
    let sns = rsa_source("sns", vec![key(PEM)]);
    let post = sns_message("Notification", &[("Message", "a\nMessageId\nnew\nSubject\nb")]);
    post.accepted(&sns);
    let moved = post
        .replace("m-1", "new")
        .replace(r"a\nMessageId\nnew\nSubject\nb", r#"a","Subject":"b\nMessageId\nm-1"#);
    assert_eq!(moved.refused(&sns).reason, "malformed_body");
}

#[test]
fn a_paypal_event_is_also_known_by_its_signed_transmission() {
    let paypal = rsa_source("paypal", vec![]);
    // The standard check value of CRC-32 is that of this body.
    let post = Post::new("123456789")
        .header("paypal-transmission-id", "t-1")
        .header("paypal-transmission-time", "2027-01-15T08:00:00Z")
        .header("paypal-auth-algo", "SHA256withRSA")
        .header("paypal-cert-url", "https://api.paypal.com/v1/notifications/certs/CERT-1")
        .header("paypal-transmission-sig", &rsa("t-1|2027-01-15T08:00:00Z|hook|3421780262"));
    let post = with_certificate(post);
    assert_eq!(post.event(&paypal).alias.as_deref(), Some("transmission:t-1"));
    assert_eq!(post.clone().body("1").refused(&paypal).reason, "wrong_signature");
    let elsewhere = post.get("paypal-cert-url").replace("CERT-1", "../../a");
    assert_eq!(post.header("paypal-cert-url", &elsewhere).refused(&paypal).reason, "untrusted_url");
}

#[test]
fn discord_gets_the_answer_that_each_of_its_products_wants() {
    let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let discord = source_with("discord", &hex::encode(pair.public_key()), options());
    let post = |body: &str| {
        let signed = hex::encode(pair.sign(format!("1{body}").as_bytes()));
        Post::new(body).header("x-signature-timestamp", "1").header("x-signature-ed25519", &signed)
    };
    assert_eq!(post(r#"{"type":1}"#).handshake(&discord).body, r#"{"type":1}"#);
    assert_eq!(post(r#"{"type":1,"event":{"type":"A"}}"#).accepted(&discord).answer.status, 204);
    assert_eq!(post(r#"{"type":2}"#).accepted(&discord).answer.body, r#"{"type":5}"#);
    assert_eq!(post(r#"{"type":1}"#).body("{}").refused(&discord).status, 401);
    assert!(matches!(discord.sign(Draft::default(), NOW), Err(SignError::NoPrivateKey)));
}

#[test]
fn a_sendgrid_batch_of_thousands_becomes_as_many_events() {
    let (algorithm, random) = (&signature::ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
    let private = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, private.as_ref(), &random).unwrap();
    let sendgrid = source_with("sendgrid", &base64(pair.public_key()), options());
    let items: Vec<_> = (0..4000).map(|n| format!(r#"{{"sg_event_id":"e{n}"}}"#)).collect();
    let body = format!("[{}]\r\n", items.join(",\r\n"));
    let signed = base64(pair.sign(&random, format!("1{body}").as_bytes()).unwrap());
    let post = Post::new(body)
        .header("x-twilio-email-event-webhook-timestamp", "1")
        .header("x-twilio-email-event-webhook-signature", &signed);
    assert_eq!(post.json(&sendgrid), items);
    assert_eq!(post.accepted(&sendgrid).events[3999].id, "e3999");
    post.replace("]\r\n", "]").refused(&sendgrid);
}
