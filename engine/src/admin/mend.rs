//! Retrying and dismissing dead letters.

use actix_web::post;
use actix_web::web::{Data, Json};

use super::api::{self, Access, Mend, Standing};
use super::{Admin, Failure, Result};
use crate::event::{Meter, Moment};
use crate::inbox::Remedy;

/// Runs dead deliveries again
///
/// It can never apply one twice. With an `id`, or the state `dismissed`, it takes dismissed ones too.
#[utoipa::path(responses((status = OK, body = api::Retried)))]
#[post("/retry")]
pub async fn retry(admin: Data<Admin>, Json(mut order): Json<Mend>) -> Result<Json<api::Retried>> {
    if order.all {
        order.filters.state.get_or_insert(Standing::Dead);
    }
    let (now, rate) = (Moment::now(), order.rate);
    let (matched, retried) = admin.mend(order, Remedy::Retry(rate)).await?;
    let last_due_at = rate.filter(|_| matched > 0).map(|rate| {
        let mut meter = Meter::default();
        meter.spend(rate, (matched - 1).try_into().unwrap_or(usize::MAX), now);
        meter.ready_at(rate)
    });
    Ok(Json(api::Retried { matched, retried, last_due_at }))
}

/// Lets dead deliveries go, so that they no longer count as dead and retention may remove them
#[utoipa::path(responses((status = OK, body = api::Dismissed)))]
#[post("/dismiss")]
pub async fn dismiss(
    admin: Data<Admin>,
    Json(mut order): Json<Mend>,
) -> Result<Json<api::Dismissed>> {
    if *order.filters.state.get_or_insert(Standing::Dead) != Standing::Dead {
        return Err(Failure::bad_request(
            "only dead deliveries can be dismissed; leave `state` out",
        ));
    }
    let (matched, dismissed) = admin.mend(order, Remedy::Dismiss).await?;
    Ok(Json(api::Dismissed { matched, dismissed }))
}

impl Admin {
    /// How many deliveries matched, and how many were changed.
    async fn mend(&self, order: Mend, remedy: Remedy) -> Result<(u64, u64)> {
        one_or_all(order.id.as_deref(), order.all)?;
        if !matches!(order.filters.state, None | Some(Standing::Dead | Standing::Dismissed)) {
            return Err(Failure::bad_request(
                "a retry takes the state `dead` or `dismissed`; to run others again, use `hookmoor replay`",
            ));
        }
        let filter = self.filter(order.filters, Access::Full).await?;
        if let Some(id) = &order.id {
            self.find(id.clone()).await?;
        }
        let selection = self.inbox.select(filter, order.id, remedy).await?;
        let matched = selection.deliveries;
        Ok((matched, if order.dry_run { 0 } else { self.dead_letter.mend(selection).await? }))
    }
}

pub(super) fn one_or_all(id: Option<&str>, all: bool) -> Result<()> {
    if id.is_some() == all {
        return Err(Failure::bad_request("give either an `id` or `\"all\": true`"));
    }
    Ok(())
}
