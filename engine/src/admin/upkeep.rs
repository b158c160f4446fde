//! Erasure, compaction, backup, the integrity check, export and import.
//!
//! Closing the connection cancels each, but for an erasure that has begun to change things. Those that
//! only read are POSTs too, since they hand out bodies or take long.

use std::convert::Infallible;
use std::future::ready;

use actix_web::web::{Data, Json, Payload, Query};
use actix_web::{HttpResponse, post};
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, lines};
use crate::inbox::Findings;
use crate::text::suggest;
use crate::upkeep::{Compacted, Erased, Imported, Target, Update, watched};

#[derive(Debug, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// Only this source's events.
    pub source: Option<String>,
}

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(erase).service(compact).service(verify);
    config.service(backup).service(export).service(import);
}

/// Erases events, and rewrites the inbox's file without them.
#[utoipa::path(responses((status = OK, description = "Progress, and then the result",
    body = Update<Erased>, content_type = "application/jsonl")))]
#[post("/erase")]
async fn erase(admin: Data<Admin>, target: Json<Target>) -> Result<HttpResponse> {
    target.validate().map_err(Failure::bad_request)?;
    require_source(&admin, target.source.as_deref()).await?;
    Ok(lines::respond(watched(async move |watcher| admin.upkeep.erase(target.0, &watcher).await)))
}

/// Rewrites the inbox's file without its free pages.
#[utoipa::path(responses((status = OK, description = "Progress, and then the result",
    body = Update<Compacted>, content_type = "application/jsonl")))]
#[post("/compact")]
async fn compact(admin: Data<Admin>) -> HttpResponse {
    lines::respond(watched(async move |watcher| admin.upkeep.compact(&watcher).await))
}

/// Checks every record, body, key and queue.
#[utoipa::path(responses((status = OK, description = "Progress, and then the result",
    body = Update<Findings>, content_type = "application/jsonl")))]
#[post("/verify")]
async fn verify(admin: Data<Admin>) -> HttpResponse {
    lines::respond(watched(async move |watcher| admin.upkeep.verify(&watcher).await))
}

/// Sends the inbox's rows, from which `hookmoor backup` of the same version builds its file.
#[utoipa::path(responses((status = OK, description = "The rows",
    content_type = "application/octet-stream")))]
#[post("/backup")]
async fn backup(admin: Data<Admin>) -> HttpResponse {
    let frames = admin.upkeep.clone().backup().map(Ok::<_, Infallible>);
    HttpResponse::Ok().content_type("application/octet-stream").streaming(frames)
}

/// Sends every stored event with its exact bytes. A failure breaks the connection.
#[utoipa::path(params(Export), responses((status = OK, description = "An event on each line",
    content_type = "application/jsonl")))]
#[post("/export")]
async fn export(admin: Data<Admin>, query: Query<Export>) -> Result<HttpResponse> {
    require_source(&admin, query.source.as_deref()).await?;
    let events = admin.upkeep.export(query.0.source.map(Into::into)).await;
    let events = (events.map_err(Failure::bad_request)?)
        .inspect_err(|error| tracing::error!(reason = format!("{error:#}"), "an export failed"))
        // An empty chunk would end the answer.
        .try_filter(|lines| ready(!lines.is_empty()));
    Ok(HttpResponse::Ok().content_type(lines::MEDIA_TYPE).streaming(events))
}

/// Adds the events of an export that the inbox does not have.
#[utoipa::path(request_body(content = String, content_type = "application/jsonl"),
    responses((status = OK, description = "What was added", body = Imported)))]
#[post("/import")]
async fn import(admin: Data<Admin>, body: Payload) -> Result<Json<Imported>> {
    let mut chunks = body.map_err(|error| anyhow::anyhow!("the upload broke off: {error}")).fuse();
    let imported = admin.upkeep.import(&mut chunks).await;
    // A caller that is still sending would see a reset in place of the answer.
    while let Some(Ok(_)) = chunks.next().await {}
    imported.map(Json).map_err(Failure::bad_request)
}

/// A misspelt source would match nothing, and look like success.
async fn require_source(admin: &Admin, name: Option<&str>) -> Result<()> {
    let known = admin.upkeep.sources().await?;
    match name.filter(|name| !known.iter().any(|source| **source == **name)) {
        None => Ok(()),
        Some(name) => {
            let known = suggest(name, known.iter().map(|name| &**name));
            Err(Failure::not_found(format!("there is no source `{name}`; {known}")))
        }
    }
}
