//! Which handlers an event goes to.

use crate::config::{Source, Subject};
use crate::event::{Delivery, Hold};
use crate::inbox::Routing;

pub fn route(source: &Source, kind: &str, subject: &Subject) -> Routing {
    let held = |hold| Routing { deliveries: Vec::new(), hold: Some(hold) };
    if let Some(objection) = source.filter.objection(subject) {
        return held(Hold::Filtered(objection));
    }
    match source.schemas.mismatch(kind, subject) {
        Some(mismatch) => held(Hold::Quarantined(mismatch)),
        None => fan_out(source, kind, subject),
    }
}

/// Routes an event that has passed the source's own filter and schemas.
pub fn fan_out(source: &Source, kind: &str, subject: &Subject) -> Routing {
    let (mut deliveries, mut objections) = (Vec::new(), Vec::new());
    for handler in source.handlers.iter().filter(|handler| handler.wants(kind)) {
        match handler.filter.objection(subject) {
            None => deliveries.push(Delivery::new(handler.name.clone())),
            Some(objection) => {
                objections.push(format!("for handler `{}`, {objection}", handler.name));
            }
        }
    }
    let filtered = deliveries.is_empty() && !objections.is_empty();
    Routing { deliveries, hold: filtered.then(|| Hold::Filtered(objections.join("; "))) }
}
