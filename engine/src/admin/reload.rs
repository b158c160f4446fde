//! Putting a changed config in the running one's place.

use actix_web::post;
use actix_web::web::{Data, Json};
use anyhow::ensure;

use super::{Admin, Failure, Result, api};

/// Reads the config and secret files again
#[utoipa::path(responses((status = OK, body = api::Reloaded)))]
#[post("/reload")]
pub async fn reload(admin: Data<Admin>) -> Result<Json<api::Reloaded>> {
    admin.reload().await.map(Json).map_err(Failure::bad_request)
}

impl Admin {
    /// Reads the config and its secrets again. If anything is wrong, nothing changes.
    pub async fn reload(&self) -> anyhow::Result<api::Reloaded> {
        let attempt = async {
            let (old, new) = (self.config.load_full(), self.file.reread()?.resolve()?);
            ensure!(
                new.fixed == old.fixed && new.inbox == old.inbox,
                "`listen`, `data_dir`, `keep_alive`, [admin], [tls], [inbox] and [node] change only with a restart"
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
}
