//! Starting, watching and cancelling replays.

use actix_web::web::{Data, Json, Path};
use actix_web::{get, post};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Admin, Failure, Result, parse_time};
use crate::config::{Config, Handler};
use crate::event::{Event, Moment, Name, Rate, Seq};
pub use crate::inbox::ReplayState;
use crate::inbox::{self, Scope};
use crate::replay::{Sieve, Verdict};
use crate::text::suggest;

/// What to replay. It needs `all`, or something narrower than a handler or a source.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[schema(as = ReplayOrder)]
pub struct Order {
    /// Only the event with this id from its provider
    pub id: Option<String>,
    /// Every stored event
    #[arg(long)]
    pub all: bool,
    /// Only through this handler, and also the events from before it existed
    #[arg(long, value_name = "NAME")]
    pub handler: Option<String>,
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Only these types; * matches anything
    #[arg(long = "type", value_name = "PATTERN")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Only those received from this time on, such as 2h or 2027-01-02
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Only those received before this time
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Only those that this version of the module ran last; its first digits will do
    #[arg(long, value_name = "VERSION")]
    pub version: Option<String>,
    /// At most this many for each handler, such as 100/s
    #[arg(long)]
    #[schema(value_type = Option<String>)]
    pub rate: Option<Rate>,
    /// Count them, and run nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// What an order comes to for one handler.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ReplayPlan)]
pub struct Plan {
    /// None in a dry run, or with no events to run.
    pub replay: Option<u32>,
    #[schema(value_type = String)]
    pub handler: Name,
    pub events: u64,
    /// Left out, since they are about to run anyway.
    pub pending: u64,
    /// Left out, since retention or an erasure has removed their bodies.
    pub gone: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[expect(clippy::struct_field_names, reason = "`id` is an event's everywhere else")]
pub struct Replay {
    pub replay: u32,
    #[schema(value_type = String)]
    pub handler: Name,
    pub state: ReplayState,
    pub started_at: Moment,
    pub total: u64,
    pub ran: u64,
    /// Of those that ran, the ones that went on to a retry, a wait or the dead letters.
    pub failed: u64,
}

impl From<inbox::Replay> for Replay {
    fn from(replay: inbox::Replay) -> Self {
        let inbox::Replay { id, handler, state, started_at, total, ran, failed, .. } = replay;
        Self { replay: id, handler, state, started_at, total, ran, failed }
    }
}

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_replays).service(start_replay).service(cancel_replay);
}

/// Running replays and each handler's latest 20, oldest first.
#[utoipa::path(responses((status = OK, body = Vec<Replay>)))]
#[get("/replays")]
async fn list_replays(admin: Data<Admin>) -> Result<Json<Vec<Replay>>> {
    Ok(Json(admin.inbox.replays().await?.into_iter().map(Replay::from).collect()))
}

/// Counts the events of a replay and, unless it is a dry run, starts it.
#[utoipa::path(responses((status = OK, body = Vec<Plan>)))]
#[post("/replays")]
async fn start_replay(admin: Data<Admin>, order: Json<Order>) -> Result<Json<Vec<Plan>>> {
    let (config, scope) = (admin.config.load_full(), order.scope().map_err(Failure::bad_request)?);
    let named = match &order.id {
        Some(id) => Some(admin.find(id.clone()).await?),
        None => None,
    };
    let (mut plans, mut replays) = (Vec::new(), Vec::new());
    for handler in order.handlers(&config)? {
        let sieve = Sieve::new(&config, &handler.name, &scope).expect("it is this config's");
        let (plan, ahead) = admin.plan(&sieve, handler, named.as_deref()).await?;
        if plan.events > 0 && !order.dry_run {
            replays.push(inbox::Replay::new(
                handler.name.clone(),
                scope.clone(),
                order.rate,
                ahead,
                plan.events,
            ));
        }
        plans.push(plan);
    }
    if !replays.is_empty() {
        let id = admin.replayer.start(replays).await?[0].id;
        for plan in plans.iter_mut().filter(|plan| plan.events > 0) {
            plan.replay = Some(id);
        }
    }
    Ok(Json(plans))
}

/// Stops a replay. What has run stays applied.
#[utoipa::path(responses((status = OK, body = Vec<Replay>)))]
#[post("/replays/{replay}/cancel")]
async fn cancel_replay(admin: Data<Admin>, id: Path<u32>) -> Result<Json<Vec<Replay>>> {
    let mut cancelled = Vec::new();
    for replay in admin.inbox.replays().await?.iter().filter(|replay| replay.id == *id) {
        admin.inbox.cancel_replay(replay).await?;
        tracing::info!(replay = replay.id, handler = &*replay.handler, "a replay was cancelled");
        cancelled = admin.inbox.replays().await?;
    }
    if cancelled.is_empty() {
        return Err(Failure::not_found(format!(
            "there is no replay {id}; see `hookmoor replay --list`"
        )));
    }
    Ok(Json(cancelled.into_iter().filter(|replay| replay.id == *id).map(Replay::from).collect()))
}

impl Order {
    fn scope(&self) -> std::result::Result<Scope, String> {
        let narrower = [&self.id, &self.kind, &self.since, &self.until, &self.version];
        if !self.all && narrower.iter().all(|it| it.is_none()) {
            return Err("say which events to replay: an id, `--type`, `--since`, `--until`, `--version`, or `--all`".into());
        }
        let version = self.version.as_ref().map(|version| version.trim().to_lowercase());
        let is_version = |text: &String| {
            (4..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        if !version.as_ref().is_none_or(is_version) {
            return Err("a version is 4 to 16 hex digits; see `hookmoor handler list`".into());
        }
        let time = |text: &Option<String>| {
            text.as_deref().map(|text| parse_time(text, Moment::now())).transpose()
        };
        let (since, until) = (time(&self.since)?, time(&self.until)?);
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err("`since` must be before `until`; swap them".into());
        }
        Ok(Scope {
            kind: self.kind.clone(),
            since,
            until,
            version,
            backfill: self.handler.is_some(),
        })
    }

    fn handlers<'a>(&self, config: &'a Config) -> Result<Vec<&'a Handler>> {
        if let Some(name) = &self.handler {
            config.handler(name).map_err(Failure::not_found)?;
        }
        if let Some(name) =
            self.source.as_ref().filter(|name| !config.sources.contains_key(&***name))
        {
            let advice = suggest(name, config.sources.keys().map(|name| &**name));
            return Err(Failure::not_found(format!("there is no source `{name}`; {advice}")));
        }
        let is = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == name)
        };
        let all = config.handlers.values().map(|handler| &**handler);
        Ok(all.filter(|it| is(&self.handler, &it.name) && is(&self.source, &it.source)).collect())
    }
}

impl Admin {
    /// Counts, and finds the span of events that the replay must go through.
    async fn plan(
        &self,
        sieve: &Sieve<'_>,
        handler: &Handler,
        named: Option<&[(Seq, Event)]>,
    ) -> Result<(Plan, std::ops::Range<Seq>)> {
        let mut plan =
            Plan { replay: None, handler: handler.name.clone(), events: 0, pending: 0, gone: 0 };
        let mut span: Option<std::ops::Range<Seq>> = None;
        let mut count = |(seq, verdict)| match verdict {
            Verdict::Run => {
                plan.events += 1;
                span.get_or_insert(seq..seq).end = seq + 1;
            }
            Verdict::Pending => plan.pending += 1,
            Verdict::Gone => plan.gone += 1,
        };
        if let Some(events) = named {
            // The span must hold nothing else, so of several events with one id it takes the latest.
            sieve.judge(&self.inbox, events).await?.pop().into_iter().for_each(count);
        } else {
            let mut ahead = 0..self.inbox.next_seq().await?;
            while !ahead.is_empty() {
                let (verdicts, next) = sieve.page(&self.inbox, ahead.clone()).await?;
                verdicts.into_iter().for_each(&mut count);
                ahead.start = next;
            }
        }
        Ok((plan, span.unwrap_or_default()))
    }
}
