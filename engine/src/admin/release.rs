//! Releasing events from quarantine.

use std::cell::OnceCell;

use actix_web::post;
use actix_web::web::{Data, Json};

use super::mend::one_or_all;
use super::{Admin, Result, api};
use crate::config::{Config, Subject};
use crate::event::{Event, Hold, Request, Seq};
use crate::inbox::{Filter, Routing, Standing};
use crate::verifier::{fan_out, route};

const RELEASED_AT_ONCE: usize = 1_000;

/// Checks quarantined events against today's schemas, and routes those that pass
#[utoipa::path(responses((status = OK, body = api::Released)))]
#[post("/release")]
pub async fn release(
    admin: Data<Admin>,
    Json(order): Json<api::Release>,
) -> Result<Json<api::Released>> {
    one_or_all(order.id.as_deref(), order.all)?;
    let mut totals = api::Released::default();
    if let Some(id) = &order.id {
        admin.release(admin.find(id.clone()).await?, &order, &mut totals).await?;
        return Ok(Json(totals));
    }
    let quarantined = || Filter { standing: Some(Standing::Quarantined), ..Filter::default() };
    let mut before = Seq::MAX;
    loop {
        let page = admin.inbox.search(quarantined(), before, RELEASED_AT_ONCE).await?;
        let Some(&(last, _)) = page.last() else {
            return Ok(Json(totals));
        };
        admin.release(page, &order, &mut totals).await?;
        before = last;
    }
}

impl Admin {
    async fn release(
        &self,
        events: Vec<(Seq, Event)>,
        order: &api::Release,
        totals: &mut api::Released,
    ) -> Result<()> {
        let (config, mut routings) = (self.config.load_full(), Vec::new());
        let mut loaded: Option<(u64, Request)> = None;
        for (seq, event) in events {
            if Standing::of(&event) != Standing::Quarantined
                || order.source.as_ref().is_some_and(|source| **source != *event.source)
            {
                continue;
            }
            // The events of a batch share a request, and come one after another.
            let request = match loaded.take().filter(|(id, _)| *id == event.content.request) {
                Some((_, request)) => request,
                None => self.inbox.request(event.content.request).await?,
            };
            let routing = reroute(&config, &event, &request, order.force);
            match routing.hold {
                Some(Hold::Quarantined(_)) => totals.still_quarantined += 1,
                _ => totals.released += 1,
            }
            routings.push((seq, routing));
            loaded = Some((event.content.request, request));
        }
        Ok(self.inbox.release(routings).await?)
    }
}

fn reroute(config: &Config, event: &Event, request: &Request, force: bool) -> Routing {
    let Some(source) = config.sources.get(&event.source) else {
        return Routing { deliveries: Vec::new(), hold: event.hold.clone() };
    };
    let headers: Vec<_> =
        request.headers.iter().map(|(name, value)| (name.as_str(), &value[..])).collect();
    let subject = &Subject {
        headers: &headers,
        at: &event.content.json,
        body: &request.body,
        derived: &request.derived,
        json: OnceCell::new(),
    };
    match route(source, &event.kind, subject) {
        Routing { hold: Some(Hold::Quarantined(_)), .. } if force => {
            fan_out(source, &event.kind, subject)
        }
        routing => routing,
    }
}
