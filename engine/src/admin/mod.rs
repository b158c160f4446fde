//! The admin port. `/metrics`, `/healthz` and `/readyz` are open, and `/api` needs a token, even on
//! loopback: any local program, or a web page, can reach that.

mod access;
pub mod api;
mod client;
mod cluster;
mod dashboard;
mod failure;
pub mod handlers;
mod health;
mod lines;
mod look;
mod mend;
mod metrics;
mod openapi;
mod release;
mod reload;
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
use actix_web::error::ErrorInternalServerError;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{Data, PayloadConfig};
use actix_web::{App, HttpServer};
use utoipa_actix_web::AppExt;

pub use access::token;
pub use client::Client;
use failure::{Failure, LARGEST_MODULE, Result};
pub use when::parse_time;

use crate::config::{ConfigFile, LiveConfig};
use crate::dead_letter::DeadLetter;
use crate::deploy::Deployments;
use crate::inbox::Inbox;
use crate::nodes::Nodes;
use crate::rejections::Rejections;
use crate::replay::Replayer;
use crate::scheduler::Outages;
use crate::supervisor::Supervised;
use crate::sweep::Sweeper;
use crate::telemetry::Series;
use crate::upkeep::Upkeep;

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
            .wrap(from_fn(run_to_the_end))
            .wrap(from_fn(failure::explain))
            .wrap(from_fn(access::guard))
            .service(access::pass)
            .service(openapi::describe)
            .service(mend::retry)
            .service(mend::dismiss)
            .service(release::release)
            .service(reload::reload)
            .configure(look::routes)
            .configure(handlers::routes)
            .configure(replays::routes)
            .configure(trial::routes)
            .configure(sweep::routes)
            .configure(upkeep::routes);
        let (app, document) = App::new()
            .into_utoipa_app()
            .openapi(openapi::frame())
            .service(health::healthz)
            .service(health::readyz)
            .service(metrics::scrape)
            .service(dashboard::page)
            .service(dashboard::asset)
            .service(api)
            .split_for_parts();
        app.wrap(dashboard::precautions())
            .app_data(Data::from(admin.clone()))
            .app_data(Data::new(openapi::complete(document)))
            .app_data(PayloadConfig::new(LARGEST_MODULE))
    };
    Ok(HttpServer::new(app).workers(1).tcp_nodelay(true).disable_signals().listen(listener)?.run())
}

/// actix drops a route's future when the caller's connection is reset. A change that stopped there
/// would be half made, such as a module that is stored as the latest and is not live.
async fn run_to_the_end(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    if request.method().is_safe() {
        return next.call(request).await;
    }
    actix::spawn(next.call(request)).await.map_err(ErrorInternalServerError)?
}
