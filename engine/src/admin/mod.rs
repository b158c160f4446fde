//! The admin port. `/metrics`, `/healthz` and `/readyz` are open, and `/api` needs a token, even on
//! loopback: any local program, or a web page, can reach that.

mod access;
pub mod api;
mod client;
mod cluster;
mod dashboard;
pub mod handlers;
mod lines;
mod look;
mod mend;
mod metrics;
mod openapi;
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

use actix_web::dev::Server;
use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer, ResponseError, get};
use utoipa_actix_web::AppExt;

pub use access::token;
pub use client::Client;
pub use when::parse_time;

use crate::config::{ConfigFile, LiveConfig};
use crate::dead_letter::DeadLetter;
use crate::deploy::Deployments;
use crate::inbox::{Inbox, InboxError};
use crate::nodes::Nodes;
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
    pub token: access::Tokens,
    pub file: ConfigFile,
    pub config: LiveConfig,
    pub inbox: Inbox,
    pub deployments: Arc<Deployments>,
    pub dead_letter: Supervised<DeadLetter>,
    pub nodes: Nodes,
    pub outages: Arc<Outages>,
    pub rejections: Arc<Rejections>,
    pub series: Arc<Series>,
    pub replayer: Replayer,
    pub sweeper: Arc<Sweeper>,
    pub upkeep: Arc<Upkeep>,
    pub watch: Arc<watch::Watch>,
}

pub fn serve(admin: Arc<Admin>, listener: TcpListener) -> io::Result<Server> {
    let app = move || {
        let api = utoipa_actix_web::scope("/api")
            .wrap(from_fn(access::guard))
            .service(access::pass)
            .service(openapi::describe)
            .configure(look::routes)
            .configure(repair::routes)
            .configure(handlers::routes)
            .configure(replays::routes)
            .configure(trial::routes)
            .configure(sweep::routes)
            .configure(upkeep::routes);
        let (app, document) = App::new()
            .into_utoipa_app()
            .openapi(openapi::frame())
            .service(healthz)
            .service(readyz)
            .service(scrape)
            .service(dashboard::page)
            .service(dashboard::asset)
            .service(api)
            .split_for_parts();
        app.wrap(dashboard::precautions())
            .app_data(Data::from(admin.clone()))
            .app_data(Data::new(openapi::complete(document)))
            .app_data(web::PayloadConfig::new(LARGEST_MODULE))
            .app_data(web::JsonConfig::default().error_handler(|error, _| malformed(error)))
            .app_data(web::QueryConfig::default().error_handler(|error, _| malformed(error)))
    };
    Ok(HttpServer::new(app).workers(1).tcp_nodelay(true).disable_signals().listen(listener)?.run())
}

fn malformed(error: impl std::fmt::Display) -> actix_web::Error {
    Failure::bad_request(format!("{error}; /api/openapi.json says what this route takes")).into()
}

/// Whether the process is up
#[utoipa::path(responses((status = OK, body = String)))]
#[get("/healthz")]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Prometheus metrics
#[utoipa::path(responses((status = OK, body = String)))]
#[get("/metrics")]
async fn scrape(admin: Data<Admin>) -> HttpResponse {
    metrics::render(admin).await
}

/// Whether intake is accepting
///
/// It is about intake alone: a load balancer should keep sending while Postgres is away.
#[utoipa::path(responses((status = OK, body = String), (status = SERVICE_UNAVAILABLE, body = String)))]
#[get("/readyz")]
async fn readyz(admin: Data<Admin>) -> HttpResponse {
    match admin.intake_problem() {
        None => HttpResponse::Ok().body("ready\n"),
        Some(problem) => HttpResponse::ServiceUnavailable().body(format!("{problem}\n")),
    }
}

impl Admin {
    fn intake_problem(&self) -> Option<String> {
        let config = self.config.load();
        if !config.fixed.node.role.receives() {
            return Some("this node only processes".to_owned());
        }
        if config.space().is_ok_and(|space| !space.fits(0)) {
            return Some("the disk is down to its reserve; free some space".to_owned());
        }
        self.inbox.problem()
    }
}

/// An answer of `{"error": …}`.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Failure(StatusCode, String);

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    fn bad_request(error: impl std::fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{error:#}"))
    }

    fn forbidden(error: impl std::fmt::Display) -> Self {
        Self(StatusCode::FORBIDDEN, format!("{error:#}"))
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
