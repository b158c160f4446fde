//! How the admin API fails: always with `{"error": …}`, which names the cause and the remedy.

use std::fmt::Display;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::JsonPayloadError;
use actix_web::http::StatusCode;
use actix_web::middleware::Next;
use actix_web::{HttpResponse, ResponseError};

use super::api::Problem;
use crate::inbox::InboxError;

pub const LARGEST_MODULE: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Failure(pub StatusCode, pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn bad_request(error: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{error:#}"))
    }

    pub fn forbidden(error: impl Display) -> Self {
        Self(StatusCode::FORBIDDEN, format!("{error:#}"))
    }

    pub fn not_found(error: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, format!("{error:#}"))
    }
}

impl From<InboxError> for Failure {
    fn from(error: InboxError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl ResponseError for Failure {
    fn status_code(&self) -> StatusCode {
        self.0
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.0).json(Problem { error: self.1.clone() })
    }
}

/// Makes a [`Failure`] of each refusal by actix's router and extractors, which answer in text or not at all.
pub async fn explain(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let response = next.call(request).await?;
    let (status, error) = (response.status(), response.response().error());
    if !status.is_client_error() || error.is_some_and(|it| it.as_error::<Failure>().is_some()) {
        return Ok(response.map_into_boxed_body());
    }
    let reason = match error.map(|error| (error, error.as_error())) {
        None => "there is no such route; /api/openapi.json lists each, with its method".to_owned(),
        Some((_, Some(JsonPayloadError::ContentType))) => {
            "this route takes JSON; send `Content-Type: application/json`".to_owned()
        }
        Some((_, None)) if status == StatusCode::PAYLOAD_TOO_LARGE => {
            format!("the module is over {} MiB; build a smaller one", LARGEST_MODULE >> 20)
        }
        Some((error, _)) => format!("{error}; /api/openapi.json says what this route takes"),
    };
    Ok(response.error_response(Failure(status, reason)))
}
