//! Tests of the provider layer, through its public interface.

mod bodies;
mod definitions;
mod identity;
mod manual;
mod public_keys;
mod signatures;
mod vectors;

use jiff::Timestamp;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const URL: &str = "https://hooks.example.test/in";
const FORM: &str = "application/x-www-form-urlencoded";
/// Valid as text, hex and base64.
const SECRET: &str = "00112233445566778899aabbccddeeff";

fn key(text: &str) -> Key {
    Key { text: text.into(), expires: None }
}

fn options() -> Options {
    Options { public_url: Some(URL.into()), ..Options::default() }
}

fn source_with(provider: &str, secret: &str, options: Options) -> Endpoint {
    Endpoint::new(&preset(provider).unwrap(), vec![key(secret)], options).unwrap()
}

fn source(provider: &str) -> Endpoint {
    source_with(provider, SECRET, options())
}

fn template(text: &str) -> Template {
    Template::parse(&[text]).unwrap()
}

/// A request that a test can change before it is verified.
#[derive(Clone, Default)]
struct Post {
    method: Option<String>,
    path: String,
    query: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    certificate: Option<Certificate>,
    served_since: Option<Timestamp>,
}

impl Post {
    fn new(body: impl AsRef<[u8]>) -> Self {
        Self { path: "/in".into(), ..Self::default() }.body(body)
    }

    fn signed(endpoint: &Endpoint, body: impl AsRef<[u8]>) -> Self {
        Self::signed_as(endpoint, "application/json", body)
    }

    fn signed_as(endpoint: &Endpoint, content_type: &str, body: impl AsRef<[u8]>) -> Self {
        let draft = Draft {
            path: "/in".into(),
            body: body.as_ref().into(),
            kind: Some("thing".into()),
            id: Some("id-1".into()),
            content_type: Some(content_type.into()),
        };
        let Signed { query, headers, body } = endpoint.sign(draft, NOW).unwrap();
        Self { query, headers, ..Self::new(body) }
    }

    fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(key, _)| key != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    fn get(&self, name: &str) -> String {
        self.headers.iter().find(|(key, _)| key == name).unwrap().1.clone()
    }

    fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..self }
    }

    fn replace(self, from: &str, to: &str) -> Self {
        let text = String::from_utf8(self.body.clone()).unwrap();
        assert!(text.contains(from), "{from} is not in {text}");
        self.body(text.replace(from, to))
    }

    fn verdict_at(&self, endpoint: &Endpoint, now: Timestamp) -> Verdict {
        let headers = self.headers.iter();
        let headers: Vec<_> =
            headers.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        let request = Request {
            method: self.method.as_deref().unwrap_or("POST"),
            path: &self.path,
            query: &self.query,
            headers: &headers,
            body: &self.body,
            certificate: self.certificate.as_ref(),
            served_since: self.served_since,
        };
        endpoint.verify(&request, now)
    }

    fn verdict(&self, endpoint: &Endpoint) -> Verdict {
        self.verdict_at(endpoint, NOW)
    }

    #[track_caller]
    fn accepted(&self, endpoint: &Endpoint) -> Authentic {
        match self.verdict(endpoint) {
            Verdict::Authentic(authentic) => authentic,
            other => panic!("not accepted: {other:?}"),
        }
    }

    #[track_caller]
    fn event(&self, endpoint: &Endpoint) -> Found {
        let [event] = self.accepted(endpoint).events.try_into().unwrap();
        event
    }

    #[track_caller]
    fn refused(&self, endpoint: &Endpoint) -> Refusal {
        match self.verdict(endpoint) {
            Verdict::Refused(refusal) => refusal,
            other => panic!("not refused: {other:?}"),
        }
    }

    #[track_caller]
    fn handshake(&self, endpoint: &Endpoint) -> Answer {
        match self.verdict(endpoint) {
            Verdict::Handshake { answer, .. } => answer,
            other => panic!("no handshake: {other:?}"),
        }
    }

    /// The JSON of each event that has any.
    #[track_caller]
    fn json(&self, endpoint: &Endpoint) -> Vec<String> {
        let Authentic { events, derived, .. } = self.accepted(endpoint);
        let texts =
            events.iter().filter_map(|event| event.json.read(&self.body, derived.as_bytes()));
        texts.map(Into::into).collect()
    }
}

fn dedup_key(event: &Found) -> &str {
    event.dedup.as_ref().unwrap_or(&event.id)
}

fn hmac_sha256(key: &[u8], text: impl AsRef<[u8]>) -> Vec<u8> {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key);
    ring::hmac::sign(&key, text.as_ref()).as_ref().into()
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    keys::Encoding::Base64.encode(bytes.as_ref())
}
