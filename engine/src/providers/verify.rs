//! The steps from a request to its verdict: prove the sender, check the time, answer a
//! handshake, find the events. Until the first step is done, little is spent on a body.

use std::borrow::Cow;

use jiff::Timestamp;

use super::document::Document;
use super::gzip::{self, Fault};
use super::keys::{self, ReadyKey};
use super::odd::{sns, twilio};
use super::proof::{Check, Proof};
use super::provider::{Auth, Scheme};
use super::scope::{Content, Scope};
use super::template::Field;
use super::time::Window;
use super::verdict::{Failure, Reason};
use super::{
    Answer, Authentic, Endpoint, Found, GzipSigned, JsonAt, Request, Tolerance, Verdict, events,
};

/// No unsigned handshake is longer, so longer bodies of strangers are not read for one.
const MAX_HANDSHAKE_BODY: usize = 4096;

/// How a request proved itself. There is no `auth` on an unauthenticated source.
struct Proven<'k> {
    auth: Option<&'k Auth>,
    proof: Proof<'k>,
}

impl Endpoint {
    pub fn verify(&self, request: &Request<'_>, now: Timestamp) -> Verdict {
        let verdict = if gzip::is_compressed(request) {
            self.verify_compressed(request, now)
        } else {
            self.verify_content(request, request.body, now)
        };
        verdict
            .or_else(|failure| self.unsigned_handshake(request, now)?.ok_or(failure))
            .unwrap_or_else(|failure| {
                Verdict::Refused(failure.refusal(self.provider.unsigned_status.unwrap_or(400)))
            })
    }

    /// The events of a body that needs no proof, since it was fetched from the provider.
    pub fn read_trusted(&self, request: &Request<'_>) -> Authentic {
        let mut content = Content::new(request.body);
        content.trust(self, request);
        let (events, made) = events::find(Scope::new(self, request, &content));
        let derived = made.unwrap_or_else(|| derived(&events, content));
        Authentic { events, derived, answer: Answer::default(), key: None }
    }

    fn verify_compressed(&self, request: &Request<'_>, now: Timestamp) -> Result<Verdict, Failure> {
        let packed = Content::opaque(request.body);
        let signs_body =
            |proven: &Proven<'_>| proven.auth.is_some_and(|auth| auth.signs(&Field::Body));
        let failure = match (self.prove(request, &packed, now, false), self.options.gzip_signed) {
            (Ok(Proven { proof: Proof::NeedsCertificate(url), .. }), _) => {
                return Ok(Verdict::NeedsCertificate(url));
            }
            (Ok(proven), GzipSigned::Decompressed) if signs_body(&proven) => {
                return Err(Reason::WrongSignature
                    .because("the compressed bytes are signed; correct `gzip_signed`"));
            }
            (Ok(proven), _) => {
                return match gzip::expand(request.body, self.max_body()) {
                    Ok(expanded) => self.accept(request, Content::new(&expanded), proven, now),
                    Err(Fault::Corrupt) => self.accept(request, packed, proven, now),
                    Err(Fault::TooLarge) => Err(self.too_large()),
                };
            }
            (Err(failure), GzipSigned::Compressed) => return Err(failure),
            (Err(failure), _) => failure,
        };
        let expanded = self.expand_unproven(request, failure, now)?;
        self.verify_content(request, &expanded, now)
    }

    /// Expands a body whose compressed bytes ended in `failure`. A large one gets its memory only
    /// once it has been proven as a stream.
    fn expand_unproven(
        &self,
        request: &Request<'_>,
        failure: Failure,
        now: Timestamp,
    ) -> Result<Vec<u8>, Failure> {
        let (body, limit) = (request.body, self.max_body());
        match gzip::expand(body, gzip::unproven_limit(body).min(limit)) {
            Ok(expanded) => Ok(expanded),
            Err(Fault::TooLarge) if failure.reason >= Reason::WrongSignature => {
                if let Err(Fault::TooLarge) = gzip::stream(body, limit, |_| ()) {
                    return Err(self.too_large());
                }
                self.prove(request, &Content::opaque(body), now, true)?;
                gzip::expand(body, limit).map_err(|_| failure)
            }
            Err(_) => Err(failure),
        }
    }

    fn too_large(&self) -> Failure {
        let limit = self.max_body();
        Reason::TooLarge.because(format!(
            "the body expands to over {limit} bytes; raise `max_body` if it is genuine"
        ))
    }

    fn verify_content(
        &self,
        request: &Request<'_>,
        bytes: &[u8],
        now: Timestamp,
    ) -> Result<Verdict, Failure> {
        let content = Content::new(bytes);
        let proven = self.prove(request, &content, now, false)?;
        self.accept(request, content, proven, now)
    }

    fn prove(
        &self,
        request: &Request<'_>,
        content: &Content<'_>,
        now: Timestamp,
        streamed: bool,
    ) -> Result<Proven<'_>, Failure> {
        if self.options.unauthenticated {
            return Ok(Proven { auth: None, proof: Proof::By(None) });
        }
        let mut furthest: Option<Failure> = None;
        for (auth, keys) in self.provider.auth.iter().zip(&self.keys) {
            if keys.is_empty() && !auth.scheme.uses_certificate() {
                continue;
            }
            let scope = Scope { auth: Some(auth), ..Scope::new(self, request, content) };
            match (Check { scope, auth, keys, now, streamed }).run() {
                Ok(proof) => {
                    return Ok(Proven { auth: Some(auth), proof });
                }
                Err(failure) => {
                    furthest = Some(match furthest {
                        Some(earlier) => earlier.or_further(failure),
                        None => failure,
                    });
                }
            }
        }
        Err(furthest.expect("`new` gives every source a way to authenticate"))
    }

    fn accept<'a>(
        &self,
        request: &Request<'a>,
        mut content: Content<'a>,
        proven: Proven<'_>,
        now: Timestamp,
    ) -> Result<Verdict, Failure> {
        let Proven { auth, proof } = proven;
        let key = match proof {
            Proof::By(key) => key,
            Proof::NeedsCertificate(url) => return Ok(Verdict::NeedsCertificate(url)),
        };
        let scheme = auth.map(|auth| auth.scheme);
        if scheme == Some(Scheme::Twilio) && content.bytes.is_empty() {
            let fields = twilio::query_fields(request, self.options.public_url.as_deref());
            let form = Document::form(fields, None, &self.pointers);
            content = Content::of_form(request.query.as_bytes(), form);
        } else {
            content.trust(self, request);
        }
        let scope = Scope { auth, ..Scope::new(self, request, &content) };
        self.check_freshness(scope, now)?;
        let mac = key.and_then(ReadyKey::mac);
        if scheme == Some(Scheme::Sns)
            && let Some(verdict) = sns::handshake(scope)?
        {
            return Ok(verdict);
        }
        if let Some(verdict) = self.handshake(scope, mac, true)? {
            return Ok(verdict);
        }
        let mut answers = self.provider.answer.iter().filter(|reply| reply.applies(scope));
        let answer = answers.find_map(|reply| reply.answer(scope, mac)).unwrap_or_default();
        let (events, made) = events::find(scope);
        let derived = made.unwrap_or_else(|| derived(&events, content));
        let key = key.map(|key| key.index);
        Ok(Verdict::Authentic(Authentic { events, derived, answer, key }))
    }

    fn check_freshness(&self, scope: Scope<'_, '_>, now: Timestamp) -> Result<(), Failure> {
        let Some(auth) = scope.auth.filter(|auth| auth.timestamp.is_some()) else {
            return Ok(());
        };
        let Some(Tolerance::Within(tolerance)) = self.options.tolerance.or(auth.tolerance) else {
            return Ok(());
        };
        // A source's own tolerance is all that it allows.
        let retried_for = auth.retried_for.filter(|_| self.options.tolerance.is_none());
        let retries_from =
            retried_for.and_then(|span| Some(span.back_from(now).max(scope.request.served_since?)));
        let (unit, allow_future) = (auth.timestamp_unit, auth.allow_future);
        let window = Window { unit, tolerance, allow_future, retries_from };
        window.check(scope.text(&Field::Timestamp).as_deref(), now)
    }

    fn handshake(
        &self,
        scope: Scope<'_, '_>,
        mac: Option<&keys::Mac>,
        proven: bool,
    ) -> Result<Option<Verdict>, Failure> {
        for reply in &self.provider.handshake {
            if (proven || reply.unsigned) && reply.applies(scope) {
                reply.check_token(scope)?;
                if let Some(answer) = reply.answer(scope, mac) {
                    return Ok(Some(Verdict::Handshake { answer, then_get: None }));
                }
            }
        }
        Ok(None)
    }

    fn unsigned_handshake(
        &self,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<Option<Verdict>, Failure> {
        if request.body.len() > MAX_HANDSHAKE_BODY {
            return Ok(None);
        }
        let content = Content::new(request.body);
        let mac = self.keys.iter().flatten().filter(|key| key.is_live(now)).find_map(ReadyKey::mac);
        self.handshake(Scope::new(self, request, &content), mac, false)
    }
}

/// The JSON that the events' places are in, unless that is the body.
fn derived(events: &[Found], content: Content<'_>) -> String {
    match events[0].json {
        JsonAt::Derived(_) => content.into_text().map(Cow::into_owned).unwrap_or_default(),
        _ => String::new(),
    }
}
