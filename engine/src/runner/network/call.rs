//! Making one event's calls, within its limits.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, HOST, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use url::Url;
use wasmtime_wasi_http::{Error, WasiBody};

use super::{Credential, Network, Origin};
use crate::event::Moment;
use crate::http_client;

const MOST_CALLS: usize = 1_000;
/// Sent and received. It has room to pass the largest body on, and to get it back.
const MOST_BYTES: usize = 64 << 20;
const MOST_REDIRECTS: usize = 5;
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// One event's calls, and what came of them.
#[derive(Clone)]
pub struct Calls {
    network: Arc<Network>,
    idempotency_key: String,
    /// A little before the event's own, so that a slow target is not taken for a slow handler.
    deadline: Instant,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    calls: usize,
    bytes: usize,
    problem: Option<String>,
    down: Option<Down>,
}

/// A target that cannot take work now.
#[derive(Debug, Clone, PartialEq)]
pub struct Down {
    pub reason: String,
    /// What its `Retry-After` asked for.
    pub after: Option<Duration>,
    /// The event may be what it choked on, or may have named a host that no other event does.
    pub may_be_the_event: bool,
}

impl Calls {
    pub fn new(network: Arc<Network>, idempotency_key: String, limit: Duration) -> Self {
        let deadline =
            Instant::now() + limit.saturating_sub((limit / 10).min(Duration::from_secs(1)));
        Self { network, idempotency_key, deadline, tally: Arc::default() }
    }

    /// Why a call failed, if one did, and whether the last one found its target down.
    pub fn outcome(&self) -> (Option<String>, Option<Down>) {
        let mut tally = self.tally.lock();
        (tally.problem.take(), tally.down.take())
    }

    pub async fn send(self, request: Request<WasiBody>) -> Result<Response<Bytes>, Error> {
        let (mut head, mut stream) = request.into_parts();
        let mut url: Url =
            head.uri.to_string().parse().map_err(|_| Error::HttpRequestUriInvalid)?;
        // One makes a tunnel, and the other echoes credentials.
        if matches!(head.method, Method::CONNECT | Method::TRACE) {
            return Err(Error::HttpRequestMethodInvalid);
        }
        let (first, credentials) = (url.origin(), self.admit(&url)?);
        head.headers.remove(HOST);
        if !credentials.is_empty() {
            // A secret could not be found in a compressed answer.
            head.headers.remove(ACCEPT_ENCODING);
        }
        let mut body = Vec::new();
        while let Some(frame) = stream.frame().await {
            self.receive(&mut body, &frame?.into_data().unwrap_or_default())?;
        }
        let body = Bytes::from(body);

        for _ in 0..=MOST_REDIRECTS {
            let mut headers = head.headers.clone();
            if url.origin() == first {
                for credential in credentials {
                    credential.apply(&mut headers, &body, &self.idempotency_key, Moment::now());
                }
            } else {
                headers.remove(AUTHORIZATION);
                headers.remove(COOKIE);
            }
            let mut response = self.exchange(&head.method, &url, headers, body.clone()).await?;
            hide(credentials, &mut response);
            let Some(next) = redirect(&head.method, &url, &response) else {
                return Ok(response.map(Bytes::from));
            };
            self.admit(&next)?;
            url = next;
        }
        let problem = format!("{} redirected over {MOST_REDIRECTS} times", Origin::of(&url));
        Err(self.fail(problem, Error::LoopDetected))
    }

    fn admit(&self, url: &Url) -> Result<&[Credential], Error> {
        let calls = {
            let mut tally = self.tally.lock();
            tally.calls += 1;
            tally.calls
        };
        let refusal = match self.network.grant(url) {
            _ if calls > MOST_CALLS => {
                format!("it made over {MOST_CALLS} calls for one event; make fewer")
            }
            Ok(_) if self.network.sealed => {
                format!(
                    "it called {}, and a test or rehearsal makes no outside call",
                    Origin::of(url)
                )
            }
            Ok(credentials) => return Ok(credentials),
            Err(refusal) => refusal,
        };
        Err(self.fail(refusal, Error::HttpRequestDenied))
    }

    async fn exchange(
        &self,
        method: &Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Vec<u8>>, Error> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let broken = |error| self.broken(url, error);
        let request = client(url).map_err(broken)?.request(method.clone(), url.clone());
        let mut answer =
            request.headers(headers).body(body).timeout(left).send().await.map_err(broken)?;
        let mut response = Response::new(Vec::new());
        while let Some(chunk) = answer.chunk().await.map_err(broken)? {
            self.receive(response.body_mut(), &chunk)?;
        }
        *response.status_mut() = answer.status();
        *response.headers_mut() = std::mem::take(answer.headers_mut());
        self.note_down(url, unavailable(&Origin::of(url), &response));
        Ok(response)
    }

    fn receive(&self, body: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Error> {
        let bytes = {
            let mut tally = self.tally.lock();
            tally.bytes += chunk.len();
            tally.bytes
        };
        if bytes > MOST_BYTES {
            let problem = format!(
                "its calls moved over {} MiB for one event; ask for less",
                MOST_BYTES >> 20
            );
            return Err(self.fail(problem, Error::HttpResponseBodySize(Some(bytes as u64))));
        }
        body.extend_from_slice(chunk);
        Ok(())
    }

    /// The reason leaves out the URL, which may hold a token.
    fn broken(&self, url: &Url, error: reqwest::Error) -> Error {
        let origin = Origin::of(url);
        let (unreached, late) = (error.is_connect() || error.is_builder(), error.is_timeout());
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        let (reason, code) = match (unreached, late) {
            (true, _) => {
                (format!("{origin} cannot be reached: {cause}"), Error::DestinationUnavailable)
            }
            (_, true) => (
                format!("{origin} did not answer within the handler's `timeout`"),
                Error::HttpResponseTimeout,
            ),
            _ => (format!("{origin} broke off: {cause}"), Error::ConnectionTerminated),
        };
        let down = Down { reason: reason.clone(), after: None, may_be_the_event: !unreached };
        self.note_down(url, Some(down));
        self.fail(reason, code)
    }

    /// Under a pattern, one shop that has closed must not pause the handler for all the others.
    fn note_down(&self, url: &Url, down: Option<Down>) {
        self.tally.lock().down = down.map(|down| Down {
            may_be_the_event: down.may_be_the_event || self.network.is_one_of_many(url),
            ..down
        });
    }

    /// The guest gets a code. The words are for the attempt's record.
    fn fail(&self, problem: String, code: Error) -> Error {
        self.tally.lock().problem = Some(problem);
        code
    }
}

/// Where to go next. A 301, 302 or 303 would turn a POST into a GET, whose success would look like
/// the POST's, so the guest gets those.
fn redirect(method: &Method, from: &Url, response: &Response<Vec<u8>>) -> Option<Url> {
    let follows = match response.status().as_u16() {
        301..=303 => matches!(*method, Method::GET | Method::HEAD),
        status => matches!(status, 307 | 308),
    };
    let location = response.headers().get(LOCATION).filter(|_| follows)?.to_str().ok()?;
    from.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn unavailable(origin: &Origin, response: &Response<Vec<u8>>) -> Option<Down> {
    let status = response.status();
    let seconds = || response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok();
    matches!(status.as_u16(), 429 | 502..=504).then(|| Down {
        reason: format!("{origin} answered {status}"),
        after: seconds().map(Duration::from_secs),
        may_be_the_event: status != StatusCode::TOO_MANY_REQUESTS,
    })
}

fn hide(credentials: &[Credential], response: &mut Response<Vec<u8>>) {
    for credential in credentials {
        credential.hide_in(response.body_mut());
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            credential.hide_in(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).expect("only stars were put in");
        }
    }
}

/// A connection lives on the runtime that opened it, so each lane has clients of its own.
fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
    thread_local!(static CLIENTS: RefCell<HashMap<(bool, bool), reqwest::Client>> = RefCell::default());
    let kind = (url.scheme() == "http", http_client::is_loopback(url));
    CLIENTS.with_borrow_mut(|clients| {
        if let Some(client) = clients.get(&kind) {
            return Ok(client.clone());
        }
        let client = http_client::to(url).connect_timeout(CONNECT_WITHIN).build()?;
        Ok(clients.entry(kind).or_insert(client).clone())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_only_a_pattern_allows_may_be_down_for_one_event_alone() {
        let mut network = Network::new("shops".into());
        for host in ["*.example.test", "api.example.test"] {
            network.allow(host.to_owned().try_into().unwrap(), Vec::new());
        }
        let calls = Calls::new(Arc::new(network), String::new(), Duration::ZERO);
        let may_be_the_event = |url: &str| {
            let down = Down { reason: String::new(), after: None, may_be_the_event: false };
            calls.note_down(&url.parse().unwrap(), Some(down));
            calls.outcome().1.unwrap().may_be_the_event
        };
        assert!(may_be_the_event("https://closed.example.test"));
        assert!(!may_be_the_event("https://api.example.test"));
    }
}
