//! The routes that change nothing.

use actix_web::HttpResponse;
use actix_web::web::{Data, Json, Path, Query};
use wildmatch::WildMatch;

use super::{Admin, Failure, Result, api};
use crate::config::Source;
use crate::event::{Delivery, Event, Hold, Name, Seq, State, Turn};
use crate::inbox::{Backlog, Filter, InboxError, Standing};
use crate::scheduler::Reach;

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 1_000;

pub async fn status(admin: Data<Admin>) -> Result<Json<api::Status>> {
    admin.status().await.map(Json)
}

pub async fn events(
    admin: Data<Admin>,
    Query(query): Query<api::EventQuery>,
) -> Result<Json<Vec<api::Event>>> {
    let filter = Filter {
        source: query.source,
        kind: query.kind.as_deref().map(WildMatch::new_case_insensitive),
        handler: query.handler,
        standing: query.state,
        field: query.field.as_deref().map(condition).transpose()?,
    };
    let limit = query.limit.unwrap_or(PAGE).min(LARGEST_PAGE);
    let found = admin.inbox.search(filter, query.before.unwrap_or(Seq::MAX), limit).await?;
    admin.present(found).await.map(Json)
}

pub async fn event(
    admin: Data<Admin>,
    Query(api::EventId { id }): Query<api::EventId>,
) -> Result<Json<Vec<api::Event>>> {
    let mut events = admin.present(admin.find(id).await?).await?;
    for event in &mut events {
        let headers = admin.inbox.request(event.request).await?.headers.into_iter();
        event.headers = headers
            .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
            .collect();
    }
    Ok(Json(events))
}

pub async fn body(admin: Data<Admin>, request: Path<u64>) -> Result<HttpResponse> {
    match admin.inbox.request(*request).await {
        Ok(request) => {
            Ok(HttpResponse::Ok().content_type("application/octet-stream").body(request.body))
        }
        Err(InboxError::NoSuchRequest) => Err(Failure::not_found(InboxError::NoSuchRequest)),
        Err(error) => Err(error.into()),
    }
}

pub async fn rejections(admin: Data<Admin>) -> Json<Vec<api::Rejection>> {
    Json(admin.rejections.latest())
}

impl Admin {
    /// At least one.
    pub(super) async fn find(&self, id: String) -> Result<Vec<(Seq, Event)>> {
        let found = self.inbox.find(id.clone()).await?;
        if found.is_empty() {
            let advice = "if the provider says that it was sent, see `hookmoor rejections`";
            return Err(Failure::not_found(format!("no stored event has the id {id:?}; {advice}")));
        }
        Ok(found)
    }

    pub async fn status(&self) -> Result<api::Status> {
        let (config, mut summary) = (self.config.load_full(), self.inbox.summary().await?);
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
        Ok(api::Status {
            events: summary.events,
            pending: handlers.iter().map(|handler| handler.pending).sum(),
            dead: handlers.iter().map(|handler| handler.dead).sum(),
            quarantined: summary.quarantined,
            intake_problem: self.intake_problem().map(str::to_owned),
            disk_free_bytes: config.space().ok().map(|space| space.free),
            databases: config.databases.keys().map(|name| self.database_status(name)).collect(),
            sources: config.sources.values().map(|source| source_status(source)).collect(),
            handlers,
        })
    }

    fn database_status(&self, name: &Name) -> api::DatabaseStatus {
        let (up, down_since, reason) = match self.outages.of(name) {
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
            refused: self.deployments.refusal(&name),
            name,
        }
    }

    /// What keeps all of a handler's deliveries from running.
    fn holdups(&self, name: &str, paused: bool) -> Vec<String> {
        let Ok(handler) = self.config.load().handler(name) else {
            return vec!["the handler to return to the config".to_owned()];
        };
        let database =
            handler.database.as_ref().map(|database| self.database_status(&database.name));
        let holdups = [
            paused.then(|| format!("`hookmoor resume {name}`, since it is paused")),
            (!self.deployments.live().contains_key(name))
                .then(|| "its module to compile".to_owned()),
            database.and_then(|it| Some(format!("the database `{}`: {}", it.name, it.reason?))),
            self.outages.of_target(name).map(|reason| format!("its target: {reason}")),
        ];
        holdups.into_iter().flatten().collect()
    }

    async fn present(&self, events: Vec<(Seq, Event)>) -> Result<Vec<api::Event>> {
        let records = self.inbox.handlers().await?;
        let delivery = |delivery: Delivery| {
            let paused = records.get(&delivery.handler).is_some_and(|record| record.paused);
            self.present_delivery(delivery, paused)
        };
        let event = |(seq, event): (Seq, Event)| api::Event {
            state: Standing::of(&event),
            source: event.source,
            id: event.id,
            kind: event.kind,
            reason: event.hold.map(|(Hold::Filtered(reason) | Hold::Quarantined(reason))| reason),
            seq,
            received_at: event.received_at,
            ordering_key: event.ordering_key,
            request: event.content.request,
            duplicates: event.duplicates,
            last_duplicate_at: event.last_duplicate_at,
            clashes: (event.clashes.iter())
                .map(|clash| api::Clash {
                    received_at: clash.received_at,
                    request: clash.content.request,
                })
                .collect(),
            deliveries: event.deliveries.into_iter().map(delivery).collect(),
            headers: Vec::new(),
        };
        Ok(events.into_iter().map(event).collect())
    }

    fn present_delivery(&self, delivery: Delivery, paused: bool) -> api::Delivery {
        let (mut waiting_for, mut next_attempt_at) = (Vec::new(), None);
        if let State::Pending(pending) = &delivery.state {
            waiting_for = self.holdups(&delivery.handler, paused);
            waiting_for.extend(pending.blocked_by.as_deref().map(migration));
            waiting_for.extend(
                pending.interrupted_by.iter().map(|cause| format!("another turn, after: {cause}")),
            );
            if let Turn::At(due) = pending.turn {
                next_attempt_at = Some(due);
            }
        }
        let state = Standing::of_delivery(&delivery);
        let attempts = delivery.attempts.into_iter().map(|attempt| api::Attempt {
            number: attempt.number,
            at: attempt.at,
            micros: attempt.micros,
            version: attempt.version.to_string(),
            outcome: attempt.outcome,
            detail: attempt.detail,
        });
        api::Delivery {
            handler: delivery.handler,
            state,
            next_attempt_at,
            waiting_for,
            attempts: attempts.collect(),
        }
    }
}

fn condition(text: &str) -> Result<(String, WildMatch)> {
    let (pointer, pattern) =
        text.split_once('=').filter(|_| text.starts_with('/')).ok_or_else(|| {
            Failure::bad_request(
                "write `where` as a JSON pointer and a value, like /account=acct_1",
            )
        })?;
    Ok((pointer.to_owned(), WildMatch::new(pattern)))
}

fn migration(blocker: &str) -> String {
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
