//! Erasure: find the data, take it out of the tables, and then rewrite the file without its freed pages.
//!
//! Up to the first change it can be cancelled. From then on a note says what is still owed, so that it
//! is finished after a crash. The note stops naming the data before the new file is begun.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::finder::{Found, Traces};
use super::needle::Needle;
use super::{Turn, Upkeep, Watcher};
use crate::event::{Event, Name, Seq};
use crate::faults;
use crate::inbox::Unwanted;

const NOTE: &str = "erasure";
/// Events in one commit, for which new deliveries wait.
const STRIDE: usize = 250;
const MOST_LISTED: usize = 100;
const SHORTEST_TEXT: usize = 3;
const TRY_AGAIN_EVERY: Duration = Duration::from_mins(1);

/// What to erase: one of `ids`, `ordering_key` and `containing`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[schema(as = EraseTarget)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Target {
    /// The providers' ids for the events
    #[arg(value_name = "ID", group = "what")]
    pub ids: Vec<String>,
    /// Every event with this ordering key
    #[arg(long, value_name = "KEY", group = "what")]
    pub ordering_key: Option<String>,
    /// Every event that holds this text, in this letter case and however it is encoded
    #[arg(long, value_name = "TEXT", group = "what", allow_hyphen_values = true)]
    pub containing: Option<String>,
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Say what would be erased, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Erased {
    pub dry_run: bool,
    pub events: u64,
    /// Of their deliveries, those that were pending or dead, and end as dismissed.
    pub unfinished: u64,
    /// Events with the given ids that an earlier erasure took.
    pub already_gone: u64,
    /// Batches that hold the text, and keep only their other events.
    pub batches: u64,
    /// Other events, whose error text quotes it and is replaced.
    pub error_texts: u64,
    /// The inbox is in Postgres, which has deleted the rows but may still have their bytes.
    pub left_to_postgres: bool,
    /// In a dry run, the first hundred events.
    pub listed: Vec<Listed>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = EraseListed)]
pub struct Listed {
    #[schema(value_type = String)]
    pub source: Name,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Serialize, Deserialize)]
enum Owed {
    Everything(Target, Traces),
    Rewrite,
}

impl Target {
    pub fn validate(&self) -> anyhow::Result<()> {
        let given = [!self.ids.is_empty(), self.ordering_key.is_some(), self.containing.is_some()];
        ensure!(
            given.into_iter().filter(|&given| given).count() == 1,
            "give one of `ids`, `ordering_key` and `containing`"
        );
        ensure!(
            self.containing.as_ref().is_none_or(|text| text.trim().len() >= SHORTEST_TEXT),
            "nearly every event holds so short a text; give at least {SHORTEST_TEXT} characters"
        );
        Ok(())
    }

    pub(super) fn covers(&self, event: &Event) -> bool {
        self.source.as_ref().is_none_or(|source| **source == *event.source)
    }

    fn unwanted(&self) -> Unwanted {
        let needle = self.containing.as_deref().map(Needle::new);
        Arc::new(move |bytes| needle.as_ref().is_some_and(|needle| needle.is_in(bytes)))
    }
}

impl Erased {
    pub(super) fn count(&mut self, event: &Event) {
        self.events += 1;
        self.unfinished += event.deliveries.iter().filter(|it| it.is_unfinished()).count() as u64;
        if self.listed.len() < MOST_LISTED {
            let Event { source, id, kind, .. } = event.clone();
            self.listed.push(Listed { source, id, kind });
        }
    }
}

impl Upkeep {
    pub async fn erase(&self, target: Target, watcher: &Watcher) -> anyhow::Result<Erased> {
        if target.dry_run {
            return Ok(Erased { dry_run: true, ..self.find(&target, watcher).await?.report });
        }
        let turn = self.turn(watcher).await?;
        self.require_room().await.context("nothing was erased")?;
        self.finish_removing(watcher).await?;
        let mut found = self.find(&target, watcher).await?;
        let report = Erased {
            listed: Vec::new(),
            left_to_postgres: self.inbox.is_shared(),
            ..std::mem::take(&mut found.report)
        };

        let watcher = &watcher.to_the_end();
        // Even if nothing matches, freed pages may hold what retention has removed.
        let finished = async {
            self.remove(target, found, watcher).await?;
            self.finish_rewriting(&turn, watcher).await
        };
        finished
            .await
            .context("the erasure is unfinished, and the engine tries again each minute")?;
        tracing::info!(report.events, "erased");
        Ok(report)
    }

    /// Finishes what a crash or a failure has left.
    pub(super) async fn finish_erasures(&self) {
        let nobody = &Watcher::default();
        loop {
            let finished = async {
                // If the inbox cannot be read, its own log says so.
                if !self.owes_erasure().await.unwrap_or(false) {
                    return Ok(());
                }
                // Whoever has the turn may be finishing it.
                let turn = self.turn(nobody).await?;
                if self.owes_erasure().await? {
                    tracing::warn!("an erasure was cut short, and is being finished");
                    self.finish_removing(nobody).await?;
                    self.require_room().await?;
                    self.finish_rewriting(&turn, nobody).await?;
                    tracing::info!("the erasure is finished");
                }
                anyhow::Ok(())
            };
            if let Err(error) = finished.await {
                tracing::error!(reason = format!("{error:#}"), "an erasure is unfinished");
            }
            tokio::time::sleep(TRY_AGAIN_EVERY).await;
        }
    }

    pub(super) async fn owes_erasure(&self) -> anyhow::Result<bool> {
        Ok(self.owed().await?.is_some())
    }

    async fn owed(&self) -> anyhow::Result<Option<Owed>> {
        Ok(self.inbox.note::<Option<Owed>>(NOTE).await?.flatten())
    }

    async fn finish_removing(&self, watcher: &Watcher) -> anyhow::Result<()> {
        let Some(Owed::Everything(target, traces)) = self.owed().await? else { return Ok(()) };
        let mut found = self.find(&target, watcher).await?;
        found.traces.sources.extend(traces.sources);
        found.traces.checksums.extend(traces.checksums);
        self.remove(target, found, watcher).await
    }

    async fn remove(&self, target: Target, found: Found, watcher: &Watcher) -> anyhow::Result<()> {
        let (Found { events, quoting, mut batches, mut traces, .. }, inbox) = (found, &self.inbox);
        let unwanted = target.unwanted();
        inbox.set_note(NOTE, &Owed::Everything(target, traces.clone())).await?;

        let events: Vec<Seq> = events.into_iter().collect();
        let mut running = [&events[..], &quoting].concat();
        let _kept_out_of_the_log = inbox.begin_erasing(&running).await?;
        for (done, seqs) in (0..).step_by(STRIDE).zip(events.chunks(STRIDE)) {
            // A clashing copy may have come since the search.
            traces.checksums.extend(inbox.erase(seqs.to_vec(), unwanted.clone()).await?);
            faults::point("mid-erasure");
            watcher.report("erasing", done, events.len() as u64)?;
        }
        batches.extend(self.find_copies(traces, watcher).await?);
        for (request, holder) in batches {
            inbox.cut_request(request, holder, unwanted.clone()).await?;
        }
        // Whoever erases the handler's rows next must not be overtaken by an attempt that has the body.
        running = inbox.leased_among(running).await?;
        while !running.is_empty() {
            watcher.report("waiting for deliveries that are running", 0, 1)?;
            tokio::time::sleep(Duration::from_millis(5)).await;
            running = inbox.leased_among(running).await?;
        }
        for seqs in quoting.chunks(STRIDE) {
            inbox.redact(seqs.to_vec(), unwanted.clone()).await?;
        }
        Ok(inbox.set_note(NOTE, &Owed::Rewrite).await?)
    }

    async fn finish_rewriting(&self, turn: &Turn, watcher: &Watcher) -> anyhow::Result<()> {
        self.rewrite(turn, watcher).await?;
        Ok(self.inbox.set_note(NOTE, &None::<Owed>).await?)
    }
}
