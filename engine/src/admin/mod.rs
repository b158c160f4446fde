//! The admin port. `/metrics`, `/healthz` and `/readyz` are open, and `/api` needs the token, even on
//! loopback: any local program, or a web page, can reach that.

pub mod api;
mod client;
pub mod handlers;
mod lines;
mod look;
mod metrics;
mod repair;
pub mod replays;
pub mod sweep;
pub mod trial;
pub mod upkeep;
mod watch;
mod when;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::AUTHORIZATION;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data, get, post, put};
use actix_web::{App, HttpResponse, HttpServer, ResponseError};
use subtle::ConstantTimeEq;
use utoipa_actix_web::AppExt;

pub use client::Client;
pub use when::parse_time;

use crate::config::{ConfigFile, LiveConfig};
use crate::data_dir::{self, DataDir};
use crate::dead_letter::DeadLetter;
use crate::deploy::Deployments;
use crate::inbox::{Inbox, InboxError};
use crate::rejections::Rejections;
use crate::replay::Replayer;
use crate::scheduler::Outages;
use crate::supervisor::Supervised;
use crate::sweep::Sweeper;
use crate::telemetry::Series;
use crate::upkeep::Upkeep;

const LARGEST_MODULE: usize = 128 << 20;

/// Everything that an operator can look at or act on.
pub struct Admin {
    pub token: String,
    pub file: ConfigFile,
    pub config: LiveConfig,
    pub inbox: Inbox,
    pub deployments: Arc<Deployments>,
    pub dead_letter: Supervised<DeadLetter>,
    pub outages: Arc<Outages>,
    pub rejections: Arc<Rejections>,
    pub series: Arc<Series>,
    pub replayer: Replayer,
    pub sweeper: Arc<Sweeper>,
    pub upkeep: Arc<Upkeep>,
    pub watch: Arc<watch::Watch>,
}

/// The token in the data folder, which the first start writes.
pub fn token(data_dir: &DataDir) -> io::Result<String> {
    let path = data_dir.admin_token();
    if !std::fs::read_to_string(&path).is_ok_and(|token| !token.trim().is_empty()) {
        data_dir::write_private(&path, data_dir::random_token().as_bytes())?;
    }
    Ok(std::fs::read_to_string(path)?.trim().to_owned())
}

pub fn serve(admin: Arc<Admin>, listener: TcpListener) -> io::Result<Server> {
    let app = move || {
        let api = utoipa_actix_web::scope("/api")
            .wrap(from_fn(require_token))
            .route("/status", get().to(look::status))
            .route("/events", get().to(look::events))
            .route("/event", get().to(look::event))
            .route("/requests/{request}/body", get().to(look::body))
            .route("/rejections", get().to(look::rejections))
            .route("/retry", post().to(repair::retry))
            .route("/release", post().to(repair::release))
            .route("/reload", post().to(repair::reload))
            .route("/handlers/{name}/pause", post().to(repair::pause))
            .route("/handlers/{name}/resume", post().to(repair::resume))
            .route("/handlers/{name}/module", put().to(repair::deploy))
            .configure(handlers::routes)
            .configure(replays::routes)
            .configure(trial::routes)
            .configure(sweep::routes)
            .configure(upkeep::routes);
        App::new()
            .into_utoipa_app()
            .app_data(Data::from(admin.clone()))
            .app_data(web::PayloadConfig::new(LARGEST_MODULE))
            .app_data(
                web::JsonConfig::default()
                    .error_handler(|error, _| Failure::bad_request(error).into()),
            )
            .app_data(
                web::QueryConfig::default()
                    .error_handler(|error, _| Failure::bad_request(error).into()),
            )
            .route("/healthz", get().to(|| async { "ok\n" }))
            .route("/readyz", get().to(ready))
            .route("/metrics", get().to(metrics::render))
            .service(api)
            .into_app()
    };
    Ok(HttpServer::new(app).workers(1).tcp_nodelay(true).disable_signals().listen(listener)?.run())
}

async fn require_token(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let given = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
    let token = request.app_data::<Data<Admin>>().map(|admin| admin.token.as_bytes());
    if given.zip(token).is_some_and(|(given, token)| given.ct_eq(token).into()) {
        return next.call(request).await;
    }
    let advice = "send `Authorization: Bearer` with the token in the data folder's `admin-token`";
    Err(Failure(StatusCode::UNAUTHORIZED, advice.to_owned()).into())
}

/// About intake alone: a load balancer should keep sending while Postgres is away.
async fn ready(admin: Data<Admin>) -> HttpResponse {
    match admin.intake_problem() {
        None => HttpResponse::Ok().body("ready\n"),
        Some(problem) => HttpResponse::ServiceUnavailable().body(format!("{problem}\n")),
    }
}

impl Admin {
    /// Runs as long as the engine listens.
    pub async fn keep_watch(&self) {}

    /// The engine has stopped listening, in good order.
    pub async fn sign_off(&self) {}

    fn intake_problem(&self) -> Option<&'static str> {
        let config = self.config.load();
        if config.space().is_ok_and(|space| !space.fits(0)) {
            return Some("the disk is down to its reserve; free some space");
        }
        (!self.inbox.is_open()).then_some("the inbox is closed after an I/O error; check the disk")
    }
}

/// An answer of `{"error": …}`.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Failure(StatusCode, String);

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    fn bad_request(error: impl std::fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{error:#}"))
    }

    fn not_found(error: impl std::fmt::Display) -> Self {
        Self(StatusCode::NOT_FOUND, format!("{error:#}"))
    }
}

impl From<InboxError> for Failure {
    fn from(error: InboxError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl ResponseError for Failure {
    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.0).json(api::Problem { error: self.1.clone() })
    }
}
