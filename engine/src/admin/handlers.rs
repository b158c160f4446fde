//! Each handler's life: its versions, and whether it is paused.

use actix_web::web::{Bytes, Data, Json, Path};
use actix_web::{get, post, put};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, api};
use crate::event::{Moment, Name};
use crate::inbox::{HandlerRecord, Origin};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Handler {
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub source: Name,
    /// None while it is compiling.
    pub version: Option<String>,
    /// What a rollback would bring back.
    pub previous: Option<String>,
    pub paused: bool,
    /// The latest 20 changes, newest first.
    pub versions: Vec<Deploy>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deploy {
    pub version: String,
    pub at: Moment,
    pub origin: Origin,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The first digits of a version. Without it, the one before the live one.
    pub to: Option<String>,
}

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_handlers).service(deploy).service(roll_back);
    config.service(pause).service(resume);
}

/// The config's handlers, each with its versions.
#[utoipa::path(responses((status = OK, body = Vec<Handler>)))]
#[get("/handlers")]
async fn list_handlers(admin: Data<Admin>) -> Result<Json<Vec<Handler>>> {
    admin.handlers().await.map(Json)
}

/// Makes an earlier module live again, with today's settings.
#[utoipa::path(responses((status = OK, body = Handler)))]
#[post("/handlers/{name}/rollback")]
async fn roll_back(
    admin: Data<Admin>,
    name: Path<String>,
    order: Json<Rollback>,
) -> Result<Json<Handler>> {
    admin.config.load().handler(&name).map_err(Failure::not_found)?;
    admin.deployments.roll_back(&name, order.to.as_deref()).await.map_err(Failure::bad_request)?;
    let handler = admin.handlers().await?.into_iter().find(|handler| *handler.name == **name);
    handler.map(Json).ok_or_else(|| Failure::not_found("the handler has left the config"))
}

/// Stops running a handler, and answers once nothing of its is running any more
#[utoipa::path(responses((status = OK, body = api::Paused)))]
#[post("/handlers/{name}/pause")]
async fn pause(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    let handler = admin.set_paused(&name, true).await?;
    admin.inbox.until_still(&handler).await?;
    Ok(Json(api::Paused { handler, paused: true }))
}

/// Runs a paused handler again
#[utoipa::path(responses((status = OK, body = api::Paused)))]
#[post("/handlers/{name}/resume")]
async fn resume(admin: Data<Admin>, name: Path<String>) -> Result<Json<api::Paused>> {
    Ok(Json(api::Paused { handler: admin.set_paused(&name, false).await?, paused: false }))
}

/// Swaps a handler's module
#[utoipa::path(
    request_body(content_type = "application/wasm", description = "Up to 128 MiB"),
    responses((status = OK, body = api::Deployed))
)]
#[put("/handlers/{name}/module")]
async fn deploy(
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
    async fn set_paused(&self, name: &str, paused: bool) -> Result<Name> {
        let handler = self.config.load().handler(name).map_err(Failure::not_found)?.name.clone();
        self.inbox.set_paused(handler.clone(), paused).await?;
        tracing::info!(handler = name, "{}", if paused { "paused" } else { "resumed" });
        Ok(handler)
    }

    async fn handlers(&self) -> Result<Vec<Handler>> {
        let mut records = self.inbox.handlers().await?;
        let (config, live) = (self.config.load(), self.deployments.live());
        let handlers = config.handlers.iter().map(|(name, handler)| {
            let record: HandlerRecord = records.remove(name).unwrap_or_default();
            let deploys = record.deploys.iter().rev();
            Handler {
                name: name.clone(),
                source: handler.source.clone(),
                version: live.get(name).map(|live| live.program.module.version.to_string()),
                previous: record.previous_version().map(|version| version.to_string()),
                paused: record.paused,
                versions: deploys
                    .map(|it| Deploy {
                        version: it.version.to_string(),
                        at: it.at,
                        origin: it.origin,
                    })
                    .collect(),
            }
        });
        Ok(handlers.collect())
    }
}
