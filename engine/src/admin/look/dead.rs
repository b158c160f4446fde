//! Dead letters, by cause.

use actix_web::get;
use actix_web::web::{Data, Json, Query};

use super::redact::Redact;
use crate::admin::api::{self, Access, EventQuery, Filters};
use crate::admin::{Admin, Result};
use crate::inbox::{CauseId, Group, cause_of};

const CAUSES: usize = 50;
const MOST_CAUSES: usize = 1_000;

/// Dead deliveries, grouped by handler and cause
#[utoipa::path(params(Filters, EventQuery), responses((status = OK, body = api::DeadLetters)))]
#[get("/dead")]
pub async fn dead(
    admin: Data<Admin>,
    access: Access,
    Query(query): Query<EventQuery>,
) -> Result<Json<api::DeadLetters>> {
    let filter = admin.filter(query.filters, access).await?;
    let limit = query.limit.unwrap_or(CAUSES).min(MOST_CAUSES);
    let (groups, all) = admin.inbox.dead_by_cause(filter, limit).await?;
    let causes = groups.into_iter().filter_map(present).collect::<Vec<_>>().seen_with(access);
    Ok(Json(api::DeadLetters { causes, more: all.saturating_sub(limit) }))
}

fn present(Group { cause, count, oldest, newest }: Group) -> Option<api::Cause> {
    let delivery = newest.deliveries.iter().find(|it| CauseId::of(it) == Some(cause))?;
    Some(api::Cause {
        cause: cause.to_string(),
        handler: delivery.handler.clone(),
        count,
        reason: cause_of(delivery),
        first_at: oldest.received_at,
        last_at: newest.received_at,
        example: newest.id,
    })
}
