//! The routes that change nothing.

mod answer;
mod dead;
mod events;
mod filter;
mod present;
mod redact;
mod status;

use utoipa_actix_web::service_config::ServiceConfig;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(status::status)
        .service(status::pulse)
        .service(status::rejections)
        .service(answer::answer)
        .service(answer::event)
        .service(answer::json)
        .service(answer::body)
        .service(events::events)
        .service(events::stream)
        .service(events::follow)
        .service(dead::dead);
}
