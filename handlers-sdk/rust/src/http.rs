//! Outside calls, to the hosts that the handler's config lists. The engine adds the credentials.
//!
//! ```no_run
//! # use hookmoor_sdk::{Failure, http};
//! # #[derive(serde::Deserialize)] struct Customer;
//! # fn fetch() -> Result<Customer, Failure> {
//! let customer: Customer = http::get("https://api.example.com/customers/1").send()?.json()?;
//! # Ok(customer) }
//! ```
//!
//! A call is made at least once: it is not taken back if the event later fails. Send the event's
//! `idempotency-key` attribute with any that changes something.

use serde::{Deserialize, Serialize};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::streams::StreamError;

use crate::Failure;
use crate::host::context;

/// The most that WASI takes in one blocking write.
const WRITE_BYTES: usize = 4_096;
/// How much of an error's body its reason quotes.
const QUOTED_CHARACTERS: usize = 300;

/// Starts a GET.
pub fn get(url: &str) -> Request {
    request("GET", url)
}

/// Starts a POST.
pub fn post(url: &str) -> Request {
    request("POST", url)
}

/// Starts a request with any method.
pub fn request(method: &str, url: &str) -> Request {
    Request {
        method: method.to_uppercase(),
        url: url.to_owned(),
        headers: Vec::new(),
        body: Vec::new(),
    }
}

/// The kinds of credential that the engine would add to a call (`bearer`, `basic`, `header`, `sign`),
/// or `None` if it would refuse the call. It works in a `check` too.
pub fn credentials(url: &str) -> Option<Vec<String>> {
    let kinds = context::attribute(&format!("credentials:{url}"))?;
    Some(kinds.split_terminator(',').map(str::to_owned).collect())
}

/// Escapes text for a segment of a path, a value in a query, or a header.
pub fn escape(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encoding::utf8_percent_encode(text, ESCAPED).to_string()
}

/// A request being described.
#[derive(Debug)]
#[must_use = "nothing is sent until `send`"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body to JSON, and says so in `content-type`.
    pub fn json(self, value: &impl Serialize) -> Result<Self, Failure> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Waits for the whole answer. Any status is an answer; an error means that there was none.
    #[expect(
        clippy::missing_panics_doc,
        reason = "only a host that breaks wasi:http could cause one"
    )]
    pub fn send(self) -> Result<Response, Failure> {
        let failed = |error| Failure::retry(format!("the call failed: {error:?}"));
        let request = self.head()?;
        let body = request.body().expect("it is taken once");
        let answer = outgoing_handler::handle(request, None).map_err(failed)?;
        {
            let stream = body.write().expect("it is taken once");
            // A call that has failed stops reading, and its answer says why.
            let _ = self
                .body
                .chunks(WRITE_BYTES)
                .try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
        }
        let _ = OutgoingBody::finish(body, None);
        answer.subscribe().block();
        Response::read(&answer.get().and_then(Result::ok).expect("it is ready").map_err(failed)?)
    }

    fn head(&self) -> Result<OutgoingRequest, Failure> {
        let headers = Fields::from_list(&self.headers)
            .map_err(|error| Failure::retry(format!("a header cannot be sent: {error}")))?;
        let request = OutgoingRequest::new(headers);
        let describe = || {
            let (scheme, rest) = self.url.split('#').next()?.split_once("://")?;
            let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
            request.set_method(&Method::Other(self.method.clone())).ok()?;
            request.set_scheme(Some(&Scheme::Other(scheme.to_lowercase()))).ok()?;
            request.set_authority(Some(authority)).ok()?;
            request.set_path_with_query(Some(&path)).ok()
        };
        describe().ok_or_else(|| {
            Failure::retry("the call's URL or method is malformed; use `http::escape` on its parts")
        })?;
        Ok(request)
    }
}

/// A whole answer.
#[derive(Debug)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names in lower case.
    pub headers: Vec<(String, Vec<u8>)>,
    /// As it was sent.
    pub body: Vec<u8>,
}

impl Response {
    fn read(response: &IncomingResponse) -> Result<Self, Failure> {
        let (incoming, mut body) = (response.consume().expect("it is taken once"), Vec::new());
        let stream = incoming.stream().expect("it is taken once");
        loop {
            match stream.blocking_read(1 << 20) {
                Ok(chunk) => body.extend(chunk),
                Err(StreamError::Closed) => break,
                Err(error) => return Err(Failure::retry(format!("the answer broke off: {error}"))),
            }
        }
        Ok(Self { status: response.status(), headers: response.headers().entries(), body })
    }

    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers
            .iter()
            .find(|header| header.0.eq_ignore_ascii_case(name))
            .map(|header| &*header.1)
    }

    /// Turns any status but 2xx into a retry, which quotes the start of the body.
    pub fn success(&self) -> Result<&Self, Failure> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let body = String::from_utf8_lossy(&self.body);
        let quote: String = body.trim().chars().take(QUOTED_CHARACTERS).collect();
        let separator = if quote.is_empty() { "" } else { "\n" };
        Err(Failure::retry(format!("the answer was {}{separator}{quote}", self.status)))
    }

    /// Reads the body of a [`success`](Self::success) as `T`.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        serde_json::from_slice(&self.success()?.body).map_err(|error| {
            Failure::retry(format!("the answer does not fit the handler's type: {error}"))
        })
    }
}
