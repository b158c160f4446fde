//! Sweeps: asking providers for the events that never arrived.
//!
//! Each covers the time since the last one that finished, and a little before. One that fails keeps
//! what it has found and leaves the cursor alone, so the next covers the same time again.

mod api;
mod github;
mod haul;
mod status;
mod stripe;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;

use api::Api;
use haul::Haul;
use status::RETRY_WITHIN;
pub use status::{Report, Status};

use crate::config::{Listing, Source, Sweep};
use crate::event::{Moment, Name};
use crate::inbox;
use crate::roster::Roster;
use crate::verifier::Parts;

/// Stripe lists no more, and dedup keys are kept for longer.
const FURTHEST_BACK: Duration = Duration::from_hours(30 * 24);
/// A scheduled sweep leaves younger events to their webhooks, which are probably on their way.
const IN_FLIGHT: Duration = Duration::from_mins(1);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Sweeper {
    parts: Parts,
    pub roster: Roster,
    /// A source's sweeps take turns.
    turns: Mutex<HashMap<Name, Arc<tokio::sync::Mutex<()>>>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Order {
    /// In place of the cursor.
    pub since: Option<Moment>,
    pub dry_run: bool,
    pub leave_younger_than: Duration,
}

impl Sweeper {
    pub fn new(parts: Parts, roster: Roster) -> Self {
        Self { parts, roster, turns: Mutex::default() }
    }

    /// Sweeps each source when it is due, for as long as the engine runs.
    pub async fn run(&self) {
        let started = Moment::now();
        loop {
            let mut pause = LOOK_EVERY;
            for source in self.parts.config.load_full().sources.values() {
                let Some(Sweep { every, .. }) = source.sweep else { continue };
                let order =
                    Order { leave_younger_than: IN_FLIGHT.min(every / 10), ..Order::default() };
                if self
                    .status(source)
                    .await
                    .is_ok_and(|it| it.is_due(every, started, Moment::now()))
                    && let Err(error) = self.sweep(source, order, &|_| {}).await
                {
                    tracing::error!(
                        source = &*source.name,
                        reason = format!("{error:#}"),
                        "cannot sweep"
                    );
                    // Nothing has recorded the failure, so it is still due.
                    pause = every.min(RETRY_WITHIN);
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// The last sweep of each source that has `sweep` in its config.
    pub async fn statuses(&self) -> inbox::Result<Vec<Status>> {
        let mut statuses = Vec::new();
        for source in self.parts.config.load_full().sources.values() {
            if source.sweep.is_some() {
                statuses.push(self.status(source).await?);
            }
        }
        Ok(statuses)
    }

    /// The provider's failures are in the report. An error is one of ours.
    pub async fn sweep(
        &self,
        source: &Source,
        order: Order,
        progress: &dyn Fn(&Report),
    ) -> anyhow::Result<Report> {
        let name = &source.name;
        let sweep = source.sweep.as_ref().with_context(|| {
            format!(
                "source `{name}` has no API credential; add [sources.{name}.sweep] to the config"
            )
        })?;
        let turn = self.turns.lock().entry(name.clone()).or_default().clone();
        let _turn = turn.lock().await;

        let (mut status, now) = (self.status(source).await?, Moment::now());
        let usual = status.resumes_at(self.roster.entry(source).await?.since);
        let from = order.since.unwrap_or(usual).max(before(now, FURTHEST_BACK));
        let report = Report {
            source: name.to_string(),
            // Providers' times are in whole seconds.
            from: Moment::from_millis(from.millis() / 1_000 * 1_000),
            until: before(now, order.leave_younger_than).max(from),
            dry_run: order.dry_run,
            ..Report::default()
        };
        let mut haul = Haul::new(report, &self.parts, (source, sweep), progress)?;
        let listed = list(sweep, &mut haul).await;
        let problem = listed.and(haul.store().await).err().map(|error| format!("{error:#}"));
        let report = Report { finished_at: Some(Moment::now()), problem, ..haul.report };
        if order.dry_run {
            return Ok(report);
        }

        if report.problem.is_none() && from <= usual.max(before(now, FURTHEST_BACK)) {
            status.swept_through = status.swept_through.max(Some(report.until));
        }
        status.failures = if report.problem.is_some() { status.failures + 1 } else { 0 };
        // The ids stay out of the note, where no erasure would find them.
        status.last = Some(Report { ids: Vec::new(), ..report.clone() });
        self.parts.inbox.set_note(&note(source), &status).await?;
        announce(&report);
        Ok(report)
    }

    async fn status(&self, source: &Source) -> inbox::Result<Status> {
        let stored = self.parts.inbox.note(&note(source)).await?;
        Ok(Status { source: source.name.to_string(), ..stored.unwrap_or_default() })
    }
}

async fn list(sweep: &Sweep, haul: &mut Haul<'_>) -> anyhow::Result<()> {
    let api = Api::new(sweep)?;
    match &sweep.listing {
        Listing::GitHub { hook } => github::list(&api, hook, haul).await,
        Listing::Stripe { accounts, thin } => {
            // One account that has gone must not hide the others' events.
            let mut listed = stripe::list(&api, None, *thin, haul).await;
            for account in accounts {
                let next = stripe::list(&api, Some(account), *thin, haul).await;
                listed = listed.and(next.with_context(|| format!("for {account}")));
            }
            listed
        }
    }
}

fn announce(Report { source, listed, recovered, unavailable, problem, .. }: &Report) {
    metrics::counter!("webhooks_swept_total", "source" => source.clone()).increment(*recovered);
    match problem {
        Some(reason) => tracing::error!(source, listed, recovered, reason, "a sweep failed"),
        None if recovered + unavailable > 0 => {
            tracing::warn!(source, listed, recovered, unavailable, "a sweep found missed events");
        }
        None => tracing::info!(source, listed, "a sweep found nothing missed"),
    }
}

fn note(source: &Source) -> String {
    format!("sweep {}", source.name)
}

fn before(moment: Moment, span: Duration) -> Moment {
    Moment::from_millis(
        moment.millis().saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX)),
    )
}
