//! The routes that change something. Each answers once its work is durable.

use std::cell::OnceCell;

use actix_web::web::{Bytes, Data, Json, Path};
use actix_web::{post, put};
use anyhow::ensure;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, api, mend};
use crate::config::{Config, Subject};
use crate::event::{Event, Hold, Name, Request, Seq};
use crate::inbox::{Filter, Routing, Standing};
use crate::verifier::{fan_out, route};

const RELEASED_AT_ONCE: usize = 1_000;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(mend::retry)
        .service(mend::dismiss)
        .service(release)
        .service(reload)
        .service(pause)
        .service(resume)
        .service(deploy);
}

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

/// Reads the config and secret files again
#[utoipa::path(responses((status = OK, body = api::Reloaded)))]
#[post("/reload")]
pub async fn reload(admin: Data<Admin>) -> Result<Json<api::Reloaded>> {
    admin.reload().await.map(Json).map_err(Failure::bad_request)
}

/// Stops running a handler, and answers once nothing of its is running any more
#[utoipa::path(responses((status = OK, body = api::Paused)))]
#[post("/handlers/{name}/pause")]
pub async fn pause(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    let handler = admin.set_paused(&name, true).await?;
    admin.inbox.until_still(&handler).await?;
    Ok(Json(api::Paused { handler, paused: true }))
}

/// Runs a paused handler again
#[utoipa::path(responses((status = OK, body = api::Paused)))]
#[post("/handlers/{name}/resume")]
pub async fn resume(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    Ok(Json(api::Paused { handler: admin.set_paused(&name, false).await?, paused: false }))
}

/// Swaps a handler's module
#[utoipa::path(
    request_body(content_type = "application/wasm", description = "Up to 128 MiB"),
    responses((status = OK, body = api::Deployed))
)]
#[put("/handlers/{name}/module")]
pub async fn deploy(
    admin: Data<Admin>,
    name: Path<String>,
    wasm: Bytes,
) -> Result<Json<api::Deployed>> {
    let handler = admin.config.load().handler(&name).map_err(Failure::not_found)?.name.clone();
    let version =
        admin.deployments.deploy(&handler, wasm[..].into()).await.map_err(Failure::bad_request)?;
    Ok(Json(api::Deployed { handler, version: version.to_string() }))
}

impl Admin {
    /// Reads the config and its secrets again. If anything is wrong, nothing changes.
    pub async fn reload(&self) -> anyhow::Result<api::Reloaded> {
        let attempt = async {
            let (old, new) = (self.config.load_full(), self.file.reread()?.resolve()?);
            ensure!(
                new.fixed == old.fixed && new.inbox == old.inbox,
                "`listen`, `data_dir`, `keep_alive`, `tls`, [inbox] and [node] change only with a restart"
            );
            new.inherit(&old);
            let reloaded =
                api::Reloaded { sources: new.sources.len(), handlers: new.handlers.len() };
            self.deployments.reload(new).await.map(|()| reloaded)
        };
        match attempt.await {
            Ok(reloaded) => {
                tracing::info!(reloaded.sources, reloaded.handlers, "the config was reloaded");
                Ok(reloaded)
            }
            Err(error) => {
                tracing::error!(
                    reason = format!("{error:#}"),
                    "the reload was refused, and nothing changed"
                );
                Err(error.context("the reload was refused, and nothing changed"))
            }
        }
    }

    async fn set_paused(&self, name: &str, paused: bool) -> Result<Name> {
        let handler = self.config.load().handler(name).map_err(Failure::not_found)?.name.clone();
        self.inbox.set_paused(handler.clone(), paused).await?;
        tracing::info!(handler = name, "{}", if paused { "paused" } else { "resumed" });
        Ok(handler)
    }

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

pub(super) fn one_or_all(id: Option<&str>, all: bool) -> Result<()> {
    if id.is_some() == all {
        return Err(Failure::bad_request("give either an `id` or `\"all\": true`"));
    }
    Ok(())
}
