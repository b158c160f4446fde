//! How the engine is.

use actix_web::get;
use actix_web::web::{Data, Json, Query};

use super::redact::Redact;
use crate::admin::api::{self, Access, PulseQuery};
use crate::admin::{Admin, Result};
use crate::config::Source;
use crate::event::Name;
use crate::inbox::Backlog;
use crate::scheduler::Reach;

/// Intake, databases, disk, each handler's backlog, and when the engine was not listening
#[utoipa::path(responses((status = OK, body = api::Status)))]
#[get("/status")]
pub async fn status(admin: Data<Admin>, access: Access) -> Result<Json<api::Status>> {
    Ok(Json(admin.status().await?.seen_with(access)))
}

/// Throughput, latency and backlog over the last minutes
#[utoipa::path(params(PulseQuery), responses((status = OK, body = api::Pulse)))]
#[get("/pulse")]
pub async fn pulse(admin: Data<Admin>, query: Query<PulseQuery>) -> Json<api::Pulse> {
    Json(admin.watch.history.lock().chart(query.minutes.unwrap_or(5)))
}

/// The latest refused requests, newest first
#[utoipa::path(responses((status = OK, body = Vec<api::Rejection>)))]
#[get("/rejections")]
pub async fn rejections(admin: Data<Admin>, access: Access) -> Json<Vec<api::Rejection>> {
    Json(admin.with_others(admin.rejections.latest(), |_| true).seen_with(access))
}

impl Admin {
    pub(crate) async fn status(&self) -> Result<api::Status> {
        let (config, mut summary) = (self.config.load_full(), self.inbox.summary().await?);
        let nodes = self.nodes.refresh().await?;
        summary.handlers.retain(|name, backlog| {
            config.handlers.contains_key(name) || backlog.record.pending + backlog.record.dead > 0
        });
        for name in config.handlers.keys() {
            summary.handlers.entry(name.clone()).or_default();
        }
        let handlers: Vec<_> = summary
            .handlers
            .into_iter()
            .map(|(name, backlog)| self.handler_status(name, backlog))
            .collect();
        let (space, listening) = (config.space().ok(), self.listening().await);
        Ok(api::Status {
            events: summary.events,
            pending: handlers.iter().map(|handler| handler.pending).sum(),
            dead: handlers.iter().map(|handler| handler.dead).sum(),
            quarantined: summary.quarantined,
            intake_problem: self.intake_problem(),
            disk_free_bytes: space.map(|space| space.free),
            disk_reserve_bytes: space.map(|space| space.reserve),
            file_bytes: summary.file_bytes,
            live_bytes: summary.live_bytes,
            records_since: summary.oldest,
            oldest_pending: handlers.iter().filter_map(|handler| handler.oldest_pending).min(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: listening.since,
            not_listening: self.gaps().await?,
            databases: config.databases.keys().map(|name| self.database_status(name)).collect(),
            sources: config.sources.values().map(|source| source_status(source)).collect(),
            handlers,
            nodes,
            sweeps: self.sweeper.statuses().await?,
        })
    }

    fn database_status(&self, name: &Name) -> api::DatabaseStatus {
        let (up, down_since, reason) = match self.reach(name) {
            Reach::Unchecked => (false, None, None),
            Reach::Up => (true, None, None),
            Reach::Down { since, reason } => (false, Some(since), Some(reason)),
        };
        api::DatabaseStatus { name: name.clone(), up, down_since, reason }
    }

    fn handler_status(
        &self,
        name: Name,
        Backlog { record, oldest, blockers }: Backlog,
    ) -> api::HandlerStatus {
        let holdups = self.holdups(&name, record.paused).into_iter();
        api::HandlerStatus {
            source: self.config.load().handlers.get(&name).map(|handler| handler.source.clone()),
            version: self
                .deployments
                .live()
                .get(&name)
                .map(|live| live.program.module.version.to_string()),
            paused: record.paused,
            pending: record.pending,
            blocked: record.blocked,
            dead: record.dead,
            oldest_pending: oldest,
            waiting_for: holdups.chain(blockers.iter().map(|blocker| migration(blocker))).collect(),
            refused: self.refusal(&name),
            name,
        }
    }

    /// What keeps all of a handler's deliveries from running.
    pub(super) fn holdups(&self, name: &str, paused: bool) -> Vec<String> {
        let Ok(handler) = self.config.load().handler(name) else {
            return vec!["the handler to return to the config".to_owned()];
        };
        let database =
            handler.database.as_ref().map(|database| self.database_status(&database.name));
        let holdups = [
            paused.then(|| format!("`hookmoor resume {name}`, since it is paused")),
            (!self.has_worker()).then(|| "a node that processes".to_owned()),
            (!self.deployments.live().contains_key(name))
                .then(|| "its module to compile".to_owned()),
            database.and_then(|it| Some(format!("the database `{}`: {}", it.name, it.reason?))),
            self.target_problem(name).map(|reason| format!("its target: {reason}")),
        ];
        holdups.into_iter().flatten().collect()
    }
}

pub(super) fn migration(blocker: &str) -> String {
    format!("a migration or a grant: {blocker}")
}

fn source_status(source: &Source) -> api::SourceStatus {
    let secrets = source.secrets.iter().map(|secret| api::SecretStatus {
        fingerprint: secret.fingerprint.clone(),
        expires: secret.expires,
        last_matched: secret.last_matched(),
    });
    api::SourceStatus {
        name: source.name.clone(),
        provider: source.provider.clone(),
        secrets: secrets.collect(),
    }
}
