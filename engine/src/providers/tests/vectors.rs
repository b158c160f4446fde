//! Requests and payloads from outside the project. The tests are skipped where those are absent.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::*;

fn shared(name: &str) -> Option<PathBuf> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/providers");
    let path = Path::new(folder).join(name);
    if !path.exists() {
        eprintln!("skipped: {} is absent", path.display());
    }
    path.exists().then_some(path)
}

fn verdict_of(vector: &Value) -> Verdict {
    let text = |name: &str| vector[name].as_str().map(String::from);
    let (url, secret) = (text("url").unwrap(), text("secret").unwrap());
    let (public_url, query) = url.split_once('?').unwrap_or((&url, ""));
    let options = Options {
        public_url: Some(public_url.into()),
        verify_token: text("verify_token"),
        webhook_id: text("webhook_id"),
        topic_arns: text("topic_arn").into_iter().collect(),
        endpoint_id: text("endpoint_id"),
        ..Options::default()
    };
    let certificate = Certificate::from_pem(secret.as_bytes()).ok();
    let keys = if certificate.is_some() { vec![] } else { vec![key(&secret)] };
    let endpoint =
        Endpoint::new(&preset(&text("provider").unwrap()).unwrap(), keys, options).unwrap();
    let mut post = Post::new(keys::Encoding::Base64.decode(&text("body_base64").unwrap()).unwrap());
    (post.method, post.query) = (text("method"), query.into());
    for (name, value) in vector["headers"].as_object().unwrap() {
        post = post.header(&name.to_lowercase(), value.as_str().unwrap());
    }
    let now = Timestamp::from_second(vector["now"].as_i64().unwrap()).unwrap();
    if let Verdict::NeedsCertificate(_) = post.verdict_at(&endpoint, now) {
        assert!(!text("name").unwrap().contains("cert-url"));
        post.certificate = certificate;
    }
    post.verdict_at(&endpoint, now)
}

#[test]
fn every_vector_gives_its_verdict_ids_types_and_handshake() {
    let Some(path) = shared("vectors.jsonl") else {
        return;
    };
    let mut providers = std::collections::BTreeSet::new();
    for line in fs::read_to_string(path).unwrap().lines() {
        let vector: Value = serde_json::from_str(line).unwrap();
        let (name, handshake) = (&vector["name"], &vector["handshake"]);
        providers.insert(vector["provider"].as_str().unwrap().to_owned());
        match verdict_of(&vector) {
            Verdict::Handshake { answer, then_get } => {
                assert_eq!(handshake["status"], answer.status, "{name}");
                assert_eq!(handshake["then_get"].as_str(), then_get.as_deref(), "{name}");
                match handshake.get("json") {
                    Some(json) => {
                        assert_eq!(*json, serde_json::from_slice::<Value>(&answer.body).unwrap());
                    }
                    None => assert_eq!(answer.body, handshake["body"].as_str().unwrap_or_default()),
                }
            }
            Verdict::Authentic(Authentic { events, .. }) => {
                assert!(vector["valid"] == true && handshake.is_null(), "{name}");
                let ids: Vec<_> = events.iter().map(|event| event.id.clone()).collect();
                let wanted = &vector["event_ids"];
                assert!(wanted.is_null() || *wanted == Value::from(ids.clone()), "{name}: {ids:?}");
                let kinds = vector["event_types"].as_array().into_iter().flatten();
                let subtype = vector["subtype"].as_str().filter(|_| vector["provider"] != "gitlab");
                for (kind, event) in kinds.zip(&events) {
                    let parts: Vec<_> = kind.as_str().into_iter().chain(subtype).collect();
                    assert_eq!(event.kind, parts.join("."), "{name}");
                }
            }
            Verdict::Refused(refusal) => {
                assert!(vector["valid"] == false && handshake.is_null(), "{name}: {refusal:?}");
                assert!(!refusal.detail.contains(vector["secret"].as_str().unwrap()), "{name}");
            }
            Verdict::NeedsCertificate(url) => panic!("{name} asks again for {url}"),
        }
    }
    assert!(providers.iter().eq(preset_names()));
}

#[test]
fn every_corpus_payload_is_accepted_with_its_json_and_type() {
    let Some(corpus) = shared("corpus") else {
        return;
    };
    let list = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    for provider in ["github", "shopify", "stripe"] {
        let endpoint = source(provider);
        let mut count = 0;
        for path in list(corpus.join(provider)).flat_map(list) {
            let text = fs::read_to_string(&path).unwrap();
            let payload: Value = serde_json::from_str(&text).unwrap();
            let kind = match (provider, payload["action"].as_str()) {
                ("stripe", _) => payload["type"].as_str().unwrap().to_owned(),
                ("github", Some(action)) => format!("thing.{action}"),
                _ => "thing".to_owned(),
            };
            let post = Post::signed(&endpoint, &text);
            assert_eq!(post.event(&endpoint).kind, kind, "{}", path.display());
            assert_eq!(post.json(&endpoint), [text]);
            count += 1;
        }
        assert!(count > 0);
    }
}
