//! One request, from its first byte to its answer.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actix_web::http::header::{CONTENT_LENGTH, HeaderValue, RETRY_AFTER, X_FORWARDED_FOR};
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::web::{Bytes, Data, Payload};
use actix_web::{HttpRequest, HttpResponse};

use super::body::{Bodies, Upload};
use super::peer;
use crate::config::{Config, LiveConfig, Source};
use crate::event::Moment;
use crate::providers::{Answer, Refusal, Request};
use crate::rejections::{Rejection, Rejections};
use crate::supervisor::Supervised;
use crate::text::clip;
use crate::verifier::{Incoming, Verifier};

/// In seconds. Zendesk retries only if it is under 60.
const TRY_AGAIN_IN: &str = "5";
/// A larger body that is refused is not parsed for the ids that it claims.
const LARGEST_READ_FOR_IDS: usize = 64 << 10;

/// What one HTTP thread needs.
pub struct Desk {
    pub config: LiveConfig,
    pub bodies: Arc<Bodies>,
    pub draining: Arc<AtomicBool>,
    pub rejections: Arc<Rejections>,
    pub verifier: Supervised<Verifier>,
}

pub async fn receive(request: HttpRequest, payload: Payload, desk: Data<Desk>) -> HttpResponse {
    let config = desk.config.load_full();
    let source = config.source_at(request.path());
    let mut body = Bytes::new();
    let answer = match source {
        Some(source) => desk.admit(&request, payload, &mut body, source, &config).await,
        None => Err(Refusal {
            status: 404,
            reason: "unknown_path",
            detail: "no source has this path; correct the provider's URL, or add it to a source's `paths`".into(),
        }),
    };
    if let Some(source) = source {
        source.traffic().note(answer.is_ok());
    }
    let mut response = match answer {
        Ok(Answer { status, headers, body }) => {
            let mut response = HttpResponse::build(status_of(status));
            for header in headers {
                response.append_header(header);
            }
            response.body(body)
        }
        Err(Refusal { status, reason, detail }) => {
            desk.rejections.record(Rejection {
                at: Moment::now(),
                source: source.map(|source| source.name.clone()),
                status,
                reason: reason.to_owned(),
                detail,
                peer: client(&request, &config),
                path: source.is_none().then(|| clip(request.path(), 200).into_owned()),
                ids: source.map(|source| claimed_ids(source, &request, &body)).unwrap_or_default(),
            });
            let mut response = HttpResponse::build(status_of(status));
            if status == 503 {
                response.insert_header((RETRY_AFTER, TRY_AGAIN_IN));
            }
            response.finish()
        }
    };
    // A sender that is told to reconnect cannot race its next request against our closing.
    if desk.draining.load(Ordering::Relaxed) {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    response
}

impl Desk {
    /// Leaves a small body in `read`, if it gets that far.
    async fn admit(
        &self,
        request: &HttpRequest,
        payload: Payload,
        read: &mut Bytes,
        source: &Arc<Source>,
        config: &Config,
    ) -> Result<Answer, Refusal> {
        let began = Instant::now();
        if let Some(allowed) = &source.allow_from
            && !client(request, config).is_some_and(|client| peer::is_among(client, allowed))
        {
            let detail = "the sender is not in the source's `allow_from`; if it is your proxy, add it to `trusted_proxies`";
            // Not 403, which ends Postmark's retries for good.
            return Err(Refusal {
                status: 401,
                reason: "address_not_allowed",
                detail: detail.into(),
            });
        }
        let declared = request
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        let (body, permit) =
            self.bodies.read(&mut Upload::new(payload, declared, source.max_body), config).await?;
        if body.len() <= LARGEST_READ_FOR_IDS {
            read.clone_from(&body);
        }
        let incoming = Incoming {
            source: source.clone(),
            method: request.method().clone(),
            uri: request.uri().clone(),
            headers: request.headers().clone(),
            body,
            began,
        };
        self.verifier.verify(incoming, permit).await
    }
}

fn claimed_ids(source: &Source, request: &HttpRequest, body: &[u8]) -> Vec<String> {
    let headers: Vec<_> =
        request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    source.endpoint.claimed_ids(&Request {
        method: request.method().as_str(),
        path: request.path(),
        query: request.query_string(),
        headers: &headers,
        body,
        ..Request::default()
    })
}

fn client(request: &HttpRequest, config: &Config) -> Option<IpAddr> {
    let forwarded_for = request.headers().get_all(X_FORWARDED_FOR).map(HeaderValue::as_bytes);
    peer::client(request.peer_addr()?.ip(), forwarded_for, &config.trusted_proxies)
}

fn status_of(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
}
