//! Trials on stored events. They run here, since the engine has the events and the database's login.

use std::collections::HashMap;
use std::sync::Arc;

use actix_web::web::{Bytes, Data, Path, Query};
use actix_web::{HttpResponse, post};
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, lines};
use crate::config::Handler;
use crate::deploy::{Deployed, vet};
use crate::event::{Event, Seq};
use crate::inbox::{Filter, Inbox, Standing};
use crate::runner::{Program, Sandbox};
use crate::trial::{self, Case, Checks, Line};

const USUAL: usize = 100;
/// A test holds its events, and their rows' locks, all at once.
const MOST_TESTED: usize = 1_000;
const MOST_TESTED_BYTES: usize = 256 << 20;
const MOST_REHEARSED: usize = 100_000;
/// How far back to look for events that came before their handler.
const SEARCHED: usize = 20_000;

/// Which stored events to run.
#[derive(Debug, Default, Clone, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Choice {
    /// The handler's last N stored events
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Its dead ones
    #[arg(long)]
    pub dead: bool,
    /// The stored events with these ids from their provider, with commas between
    #[arg(long, value_name = "IDS", conflicts_with_all = ["last", "dead"])]
    pub event: Option<String>,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Extras {
    /// Also run the events in other orders, and fail if the final rows differ
    #[arg(long)]
    pub shuffle: bool,
    /// Also run each event twice, as a replay would, and fail if the final rows differ
    #[arg(long)]
    pub duplicate: bool,
}

impl From<Extras> for Checks {
    fn from(Extras { shuffle, duplicate }: Extras) -> Self {
        Self { shuffle, duplicate }
    }
}

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(test_handler).service(rehearse_handler);
}

/// Runs a module on stored events in one transaction, and rolls back. With no body, it is the live one.
#[utoipa::path(
    params(Choice, Extras),
    request_body(content = Vec<u8>, content_type = "application/wasm"),
    responses((status = OK, body = Line, content_type = "application/jsonl")),
)]
#[post("/handlers/{name}/test")]
async fn test_handler(
    admin: Data<Admin>,
    name: Path<String>,
    choice: Query<Choice>,
    Query(extras): Query<Extras>,
    wasm: Bytes,
) -> Result<HttpResponse> {
    let live = admin.live(&name)?;
    let events = admin.chosen(&live.config, &choice, MOST_TESTED).await?;
    let program =
        if wasm.is_empty() { live.program.clone() } else { admin.candidate(&live, &wasm).await? };
    let inbox = admin.inbox.clone();
    let lines = trial::start(async move |reporter| {
        let cases = load(&inbox, events).await?;
        trial::test(&live.config, &program, &cases, extras.into(), reporter).await
    });
    lines.map(lines::respond).map_err(Failure::bad_request)
}

/// Compares a candidate with the live module on stored events. Nothing commits.
#[utoipa::path(
    params(Choice),
    request_body(content = Vec<u8>, content_type = "application/wasm"),
    responses((status = OK, body = Line, content_type = "application/jsonl")),
)]
#[post("/handlers/{name}/rehearsal")]
async fn rehearse_handler(
    admin: Data<Admin>,
    name: Path<String>,
    choice: Query<Choice>,
    wasm: Bytes,
) -> Result<HttpResponse> {
    let live = admin.live(&name)?;
    let events = admin.chosen(&live.config, &choice, MOST_REHEARSED).await?;
    let (candidate, inbox) = (admin.candidate(&live, &wasm).await?, admin.inbox.clone());
    let lines = trial::start(async move |reporter| {
        trial::rehearse(&live.config, [&live.program, &candidate], events, &inbox, reporter).await
    });
    lines.map(lines::respond).map_err(Failure::bad_request)
}

impl Admin {
    fn live(&self, name: &str) -> Result<Arc<Deployed>> {
        self.config.load().handler(name).map_err(Failure::not_found)?;
        let live = self.deployments.live().get(name).cloned();
        live.ok_or_else(|| Failure::bad_request("its module is still compiling; try again shortly"))
    }

    async fn candidate(&self, live: &Deployed, wasm: &[u8]) -> Result<Program> {
        let vetted = async {
            // The engine's own cache, so that deploying it afterwards compiles nothing.
            let sandbox = Sandbox::new(Some(self.config.load().fixed.data_dir.compiled_modules()))?;
            vet(Arc::new(sandbox), live.config.clone(), wasm.into(), None).await
        };
        vetted.await.context("the module cannot be used").map_err(Failure::bad_request)
    }

    /// Oldest first, and at least one.
    async fn chosen(&self, handler: &Handler, choice: &Choice, most: usize) -> Result<Vec<Event>> {
        let count = choice.last.unwrap_or(if choice.dead { most } else { USUAL });
        if !(1..=most).contains(&count) {
            return Err(Failure::bad_request(format!("`last` must be from 1 to {most}")));
        }
        let mut found = Vec::new();
        if let Some(ids) = &choice.event {
            for id in ids.split(',').map(str::trim).take(most) {
                let mut all = self.inbox.find(id.to_owned()).await?.into_iter();
                let event = all.find(|(_, it)| it.source == handler.source && it.gone.is_none());
                found.push(event.ok_or_else(|| {
                    Failure::not_found(format!(
                        "source `{}` has no stored body for {id:?}; see `hookmoor show`",
                        handler.source
                    ))
                })?);
            }
        } else {
            found = self.latest(handler, choice.dead, count).await?;
            found.reverse();
        }
        if found.is_empty() {
            let (name, which) = (&handler.name, if choice.dead { "dead" } else { "stored" });
            return Err(Failure::not_found(format!(
                "handler `{name}` has no {which} events to run"
            )));
        }
        Ok(found.into_iter().map(|(_, event)| event).collect())
    }

    async fn latest(
        &self,
        handler: &Handler,
        dead: bool,
        count: usize,
    ) -> Result<Vec<(Seq, Event)>> {
        let (name, standing) = (Some(handler.name.to_string()), dead.then_some(Standing::Dead));
        let filter = Filter { handler: name, standing, ..Filter::default() };
        let mut found = self.inbox.search(filter, Seq::MAX, count).await?;
        if found.is_empty() && !dead {
            let filter = Filter { source: Some(handler.source.to_string()), ..Filter::default() };
            found = self.inbox.search(filter, Seq::MAX, SEARCHED).await?;
            found.retain(|(_, event)| event.hold.is_none() && handler.wants(&event.kind));
            found.truncate(count);
        }
        found.retain(|(_, event)| event.gone.is_none());
        Ok(found)
    }
}

async fn load(inbox: &Inbox, events: Vec<Event>) -> anyhow::Result<Vec<Case>> {
    let (mut requests, mut cases, mut bytes) = (HashMap::new(), Vec::new(), 0);
    for event in events {
        let id = event.content.request;
        let request = if let Some(shared) = requests.get(&id) {
            Arc::clone(shared)
        } else {
            let request = Arc::new(inbox.request(id).await?);
            bytes += request.size();
            requests.insert(id, request.clone());
            request
        };
        ensure!(
            bytes <= MOST_TESTED_BYTES,
            "these events hold over {} MiB; test fewer at once",
            MOST_TESTED_BYTES >> 20
        );
        cases.push(Case { event, request, file: None });
    }
    Ok(cases)
}
