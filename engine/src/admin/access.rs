//! Who may do what. A request shows a token, or a pass made from one, in its `Authorization` header.
//!
//! There is no cookie: a browser would send it to every other port of the host, and on other sites' behalf.

use std::future::{Ready, ready};
use std::io;
use std::path::Path;
use std::time::Duration;

use actix_web::body::MessageBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, HOST, HeaderMap, ORIGIN};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::web::{Data, Json};
use actix_web::{FromRequest, HttpRequest, post};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::api::{Access, Pass, PassOrder};
use super::{Admin, Failure, Result};
use crate::data_dir::{self, DataDir};
use crate::event::Moment;

const PASS_LASTS: Duration = Duration::from_hours(12);

/// All that read-only access may ask. Each of these routes redacts its answer, or has nothing to hide.
pub const READ_ONLY: &[(Method, &str)] = &[
    (Method::GET, "/api/status"),
    (Method::GET, "/api/pulse"),
    (Method::GET, "/api/rejections"),
    (Method::GET, "/api/answer"),
    (Method::GET, "/api/event"),
    (Method::GET, "/api/events"),
    (Method::GET, "/api/events/stream"),
    (Method::GET, "/api/events/follow"),
    (Method::GET, "/api/dead"),
    (Method::GET, "/api/handlers"),
    (Method::GET, "/api/replays"),
    (Method::GET, "/api/openapi.json"),
    (Method::POST, "/api/pass"),
];

pub struct Tokens {
    full: String,
    read_only: String,
}

/// The tokens in the data folder, which the first start writes.
pub fn token(data_dir: &DataDir) -> io::Result<Tokens> {
    let read = |path: &Path| {
        if !std::fs::read_to_string(path).is_ok_and(|token| !token.trim().is_empty()) {
            data_dir::write_private(path, data_dir::random_token().as_bytes())?;
        }
        Ok::<_, io::Error>(std::fs::read_to_string(path)?.trim().to_owned())
    };
    Ok(Tokens {
        full: read(&data_dir.admin_token())?,
        read_only: read(&data_dir.read_only_token())?,
    })
}

impl Tokens {
    /// What a token or a pass allows, and until when if it is a pass.
    fn check(&self, shown: &str, now: Moment) -> Option<(Access, Option<Moment>)> {
        let is = |expected: &str| bool::from(shown.as_bytes().ct_eq(expected.as_bytes()));
        let expiry = shown.split_once('.').and_then(|(millis, _)| millis.parse().ok());
        let expiry = expiry.map(Moment::from_millis).filter(|&expiry| expiry > now);
        // The lesser first, in case both files hold the same.
        [Access::ReadOnly, Access::Full].into_iter().find_map(|access| match expiry {
            _ if is(self.of(access)) => Some((access, None)),
            Some(expiry) if is(&self.pass(access, expiry)) => Some((access, Some(expiry))),
            _ => None,
        })
    }

    /// Signed with the token, so that changing a token ends its passes.
    fn pass(&self, access: Access, expiry: Moment) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.of(access).as_bytes())
            .expect("HMAC takes a key of any length");
        mac.update(&expiry.millis().to_be_bytes());
        format!("{}.{}", expiry.millis(), hex::encode(&mac.finalize().into_bytes()[..16]))
    }

    fn of(&self, access: Access) -> &str {
        match access {
            Access::Full => &self.full,
            Access::ReadOnly => &self.read_only,
        }
    }
}

fn credentials(request: &HttpRequest) -> Result<(Access, Option<Moment>)> {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let shown = header.and_then(|header| header.strip_prefix("Bearer "));
    let admin = request.app_data::<Data<Admin>>();
    let allowed =
        shown.zip(admin).and_then(|(shown, admin)| admin.token.check(shown, Moment::now()));
    let advice = "send `Authorization: Bearer` with the token in the data folder's `admin-token`";
    allowed.ok_or_else(|| Failure(StatusCode::UNAUTHORIZED, advice.to_owned()))
}

impl FromRequest for Access {
    type Error = Failure;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(credentials(request).map(|(access, _)| access))
    }
}

/// Stands before all of `/api`.
pub async fn guard(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    Ok(match admit(request.request()) {
        Ok(()) => next.call(request).await?.map_into_boxed_body(),
        Err(failure) => request.error_response(failure),
    })
}

fn admit(request: &HttpRequest) -> Result<()> {
    if is_cross_site(request.headers()) {
        return Err(Failure::forbidden("another site's page may not call the admin API"));
    }
    let is_safe = READ_ONLY
        .iter()
        .any(|(method, path)| method == request.method() && *path == request.path());
    if credentials(request)?.0 == Access::ReadOnly && !is_safe {
        return Err(Failure::forbidden(
            "read-only access does not allow this; use the admin token",
        ));
    }
    Ok(())
}

/// It matters where a proxy adds the token to whatever a signed-in browser sends.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != header(HOST.as_str()))
        }
        (None, None) => false,
    }
}

/// A pass, which stands in for the token for 12 hours
///
/// A pass gets only one that ends when it does.
#[utoipa::path(responses((status = OK, body = Pass)))]
#[post("/pass")]
pub async fn pass(
    admin: Data<Admin>,
    request: HttpRequest,
    order: Json<PassOrder>,
) -> Result<Json<Pass>> {
    let (allowed, until) = credentials(&request)?;
    let access = if order.read_only { Access::ReadOnly } else { allowed };
    let expires_at = until.unwrap_or(Moment::now() + PASS_LASTS);
    Ok(Json(Pass { pass: admin.token.pass(access, expires_at), access, expires_at }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_ends_at_its_time_or_with_its_token_and_cannot_be_extended() {
        let tokens = Tokens { full: "a".into(), read_only: "b".into() };
        let [before, expiry] = [1_000, 2_000].map(Moment::from_millis);
        let given = tokens.pass(Access::ReadOnly, expiry);
        assert_eq!(tokens.check(&given, before), Some((Access::ReadOnly, Some(expiry))));
        assert_eq!(tokens.check(&given, expiry), None);
        assert_eq!(tokens.check(&given.replacen("2000", "3000", 1), before), None);
        assert_eq!(Tokens { read_only: "c".into(), ..tokens }.check(&given, before), None);
    }
}
