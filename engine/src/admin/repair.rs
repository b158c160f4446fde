//! The routes that change something. Each answers once its work is durable.

use std::cell::OnceCell;
use std::time::Duration;

use actix_web::web::{Bytes, Data, Json, Path};
use anyhow::ensure;
use futures_util::future::try_join_all;

use super::{Admin, Failure, Result, api};
use crate::config::{Config, Subject};
use crate::event::{Event, Hold, Name, Request, Seq};
use crate::inbox::{Filter, Routing, Standing};
use crate::verifier::{fan_out, route};

const RELEASED_AT_ONCE: usize = 1_000;

pub async fn retry(
    admin: Data<Admin>,
    Json(retry): Json<api::Retry>,
) -> Result<Json<api::Retried>> {
    one_or_all(retry.id.as_deref(), retry.all)?;
    if let Some(id) = &retry.id {
        admin.find(id.clone()).await?;
    }
    if let Some(handler) = &retry.handler {
        admin.config.load().handler(handler).map_err(Failure::not_found)?;
    }
    Ok(Json(api::Retried { retried: admin.dead_letter.retry(retry.id, retry.handler).await? }))
}

pub async fn release(
    admin: Data<Admin>,
    Json(release): Json<api::Release>,
) -> Result<Json<api::Released>> {
    one_or_all(release.id.as_deref(), release.all)?;
    let mut totals = api::Released::default();
    if let Some(id) = &release.id {
        admin.release(admin.find(id.clone()).await?, &release, &mut totals).await?;
        return Ok(Json(totals));
    }
    let quarantined = || Filter { standing: Some(Standing::Quarantined), ..Filter::default() };
    let mut before = Seq::MAX;
    loop {
        let page = admin.inbox.search(quarantined(), before, RELEASED_AT_ONCE).await?;
        let Some(&(last, _)) = page.last() else {
            return Ok(Json(totals));
        };
        admin.release(page, &release, &mut totals).await?;
        before = last;
    }
}

pub async fn reload(admin: Data<Admin>) -> Result<Json<api::Reloaded>> {
    admin.reload().await.map(Json).map_err(Failure::bad_request)
}

/// Answers once nothing of the handler's is running any more.
pub async fn pause(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    let handler = admin.set_paused(&name, true).await?;
    while admin.inbox.is_running(&handler) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(Json(api::Paused { handler, paused: true }))
}

pub async fn resume(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    Ok(Json(api::Paused { handler: admin.set_paused(&name, false).await?, paused: false }))
}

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
        let reload = async {
            let (old, new) = (self.config.load_full(), self.file.reread()?.resolve()?);
            ensure!(
                new.fixed == old.fixed,
                "`listen`, `data_dir`, `keep_alive` and `tls` change only with a restart"
            );
            new.inherit(&old);
            let reloaded =
                api::Reloaded { sources: new.sources.len(), handlers: new.handlers.len() };
            self.deployments.reload(new).await.map(|()| reloaded)
        };
        match reload.await {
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
        let (config, mut writes) = (self.config.load_full(), Vec::new());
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
            writes.push(self.inbox.release(seq, routing));
            loaded = Some((event.content.request, request));
        }
        try_join_all(writes).await?;
        Ok(())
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

fn one_or_all(id: Option<&str>, all: bool) -> Result<()> {
    if id.is_some() == all {
        return Err(Failure::bad_request("give either an `id` or `\"all\": true`"));
    }
    Ok(())
}
