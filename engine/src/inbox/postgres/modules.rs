//! Handlers' modules, kept for as long as any handler's history names them.

use std::sync::Arc;

use sqlx::Row;

use super::session::{Query, Sync};
use super::{LONG, Shared};
use crate::event::{Name, Version};
use crate::inbox::rules::{Records, Touches};
use crate::inbox::{Deploy, Result};

impl Shared {
    /// Empty if there is none.
    pub async fn module(&self, version: Version) -> Result<Vec<u8>> {
        let mut session = self.node.session().await?;
        session.patience = LONG;
        let rows =
            session.fetch(of(version, "SELECT wasm FROM modules WHERE version = $1")).await?;
        Ok(rows.first().map_or(Ok(Vec::new()), |row| row.try_get(0))?)
    }

    pub async fn record_deploy(
        &self,
        handler: Name,
        deploy: Deploy,
        module: Arc<[u8]>,
    ) -> Result<()> {
        let mut session = self.node.session().await?;
        session.begin(Sync::Wait).await?;
        session.allow_time_for(module.len()).await?;
        // Deploys take turns, so that none removes a module that another is counting on.
        session.script("SELECT pg_advisory_xact_lock(hashtext('hookmoor'), 5)").await?;
        let stored = of(deploy.version, "SELECT FROM modules WHERE version = $1");
        if session.fetch(stored).await?.is_empty() {
            let insert = of(deploy.version, "INSERT INTO modules VALUES ($1, $2)");
            session.fetch(insert.bind(&*module)).await?;
        }
        let mut workset = session.load(&Touches::handler(&handler)).await?;
        let forgotten = workset.handler(&handler)?.add_deploy(deploy);
        session.save(&workset).await?;
        if let Some(Deploy { version, .. }) = forgotten
            && !session.handlers().await?.values().any(|record| record.has_version(version))
        {
            session.fetch(of(version, "DELETE FROM modules WHERE version = $1")).await?;
        }
        session.commit().await
    }
}

fn of<'q>(version: Version, sql: &'static str) -> Query<'q> {
    sqlx::query(sql).bind(i64::from_be_bytes(version.0))
}
