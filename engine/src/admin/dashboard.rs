//! The dashboard's files, which are in the binary. They hold no data: the pages ask `/api` for all of it.

use actix_web::http::StatusCode;
use actix_web::http::header::WWW_AUTHENTICATE;
use actix_web::middleware::DefaultHeaders;
use actix_web::web::Path;
use actix_web::{HttpResponse, HttpResponseBuilder, get};
use include_dir::{Dir, include_dir};

use super::api::Access;

static SITE: Dir = include_dir!("$CARGO_MANIFEST_DIR/dashboard/site");

/// Only our own files run or load, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// For every answer of the admin port, so that a stored body can never be taken for a page.
pub fn precautions() -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("content-security-policy", POLICY))
        .add(("x-content-type-options", "nosniff"))
        .add(("cross-origin-resource-policy", "same-origin"))
        .add(("cross-origin-opener-policy", "same-origin"))
        .add(("referrer-policy", "no-referrer"))
        .add(("cache-control", "no-store"))
}

/// The dashboard
#[utoipa::path(responses(
    (status = OK, content_type = "text/html"),
    (status = UNAUTHORIZED, description = "The same page, which then signs in", content_type = "text/html")
))]
#[get("/")]
pub async fn page(access: Option<Access>) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    if access.is_none() {
        response.status(StatusCode::UNAUTHORIZED).insert_header((WWW_AUTHENTICATE, "Bearer"));
    }
    file(response, "index.html")
}

/// The dashboard's scripts and styles
#[utoipa::path(responses((status = OK), (status = NOT_FOUND)))]
#[get("/assets/{name:.*}")]
pub async fn asset(name: Path<String>) -> HttpResponse {
    file(HttpResponse::Ok(), &format!("assets/{name}"))
}

fn file(mut response: HttpResponseBuilder, path: &str) -> HttpResponse {
    let Some(file) = SITE.get_file(path) else { return HttpResponse::NotFound().finish() };
    let media_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    response.content_type(media_type).body(file.contents())
}
