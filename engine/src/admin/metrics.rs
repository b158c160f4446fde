//! `/metrics`. Gauges are read from the inbox at each scrape, so they are right across restarts.

use actix_web::HttpResponse;
use actix_web::web::Data;
use metrics::gauge;

use super::Admin;
use crate::event::Moment;

#[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
pub async fn render(admin: Data<Admin>) -> HttpResponse {
    // While the inbox is closed the gauges stand still, and the counters matter more than ever.
    if let Ok(status) = admin.status().await {
        for handler in status.handlers {
            let source = handler.source.as_deref().unwrap_or_default();
            let labels = [("source", source.to_owned()), ("handler", handler.name.to_string())];
            let age = handler
                .oldest_pending
                .map(|oldest| Moment::now().since(oldest))
                .unwrap_or_default();
            gauge!("webhook_queue_depth", &labels).set(handler.pending as f64);
            gauge!("webhook_oldest_pending_age_seconds", &labels).set(age);
            gauge!("webhook_dead_letters", &labels).set(handler.dead as f64);
        }
        for database in status.databases {
            gauge!("webhook_database_up", "database" => database.name.to_string())
                .set(u8::from(database.up));
        }
    }
    HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(admin.series.render())
}
