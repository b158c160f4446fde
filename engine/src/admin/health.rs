//! What load balancers and uptime checks ask.

use actix_web::web::Data;
use actix_web::{HttpResponse, get};

use super::Admin;

/// Whether the process is up
#[utoipa::path(responses((status = OK, body = String)))]
#[get("/healthz")]
pub async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether intake is accepting
///
/// It is about intake alone: a load balancer should keep sending while Postgres is away.
#[utoipa::path(responses((status = OK, body = String), (status = SERVICE_UNAVAILABLE, body = String)))]
#[get("/readyz")]
pub async fn readyz(admin: Data<Admin>) -> HttpResponse {
    match admin.intake_problem() {
        None => HttpResponse::Ok().body("ready\n"),
        Some(problem) => HttpResponse::ServiceUnavailable().body(format!("{problem}\n")),
    }
}

impl Admin {
    pub(super) fn intake_problem(&self) -> Option<String> {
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
