//! The events that a sweep finds, on their way into the inbox.
//!
//! Providers list the newest first, and handlers should get the oldest first. So the missing ones
//! wait in a nameless file until the list has been read.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use anyhow::{Context, anyhow};

use super::Report;
use crate::config::{Listing, Source, Sweep};
use crate::event::{Event, Moment, PackedRequest};
use crate::inbox::{Admission, Arrival};
use crate::verifier::{self, Parts};

/// In one commit, which live requests may be waiting to share.
const EVENTS_AT_ONCE: usize = 128;
const BYTES_AT_ONCE: u64 = 2 << 20;
const IDS_REPORTED: usize = 100;

pub struct Haul<'a> {
    pub report: Report,
    parts: &'a Parts,
    source: &'a Source,
    sweep: &'a Sweep,
    progress: &'a dyn Fn(&Report),
    spool: File,
    /// As listed, with where the spool has each one's request.
    missing: Vec<(Event, Range<u64>)>,
    offered: HashSet<String>,
}

impl<'a> Haul<'a> {
    pub fn new(
        report: Report,
        parts: &'a Parts,
        (source, sweep): (&'a Source, &'a Sweep),
        progress: &'a dyn Fn(&Report),
    ) -> anyhow::Result<Self> {
        let spool = tempfile::tempfile_in(&parts.config.load().fixed.data_dir.0)
            .context("cannot write to the data folder")?;
        let (missing, offered) = Default::default();
        Ok(Self { report, parts, source, sweep, progress, spool, missing, offered })
    }

    /// An event that has expired or been erased is still known.
    pub async fn has(&self, id: &str) -> anyhow::Result<bool> {
        let found = self.parts.inbox.find(id.to_owned()).await?;
        Ok(found.iter().any(|(_, event)| event.source == self.source.name))
    }

    /// Counts a listed event, under whatever `tally` adds to.
    pub fn count(&mut self, tally: impl FnOnce(&mut Report)) {
        self.report.listed += 1;
        tally(&mut self.report);
        (self.progress)(&self.report);
    }

    /// Keeps an event for [`Self::store`], if it is wanted and missing.
    pub async fn offer(
        &mut self,
        mut headers: Vec<(String, String)>,
        json: &str,
    ) -> anyhow::Result<()> {
        headers.push(("content-type".into(), "application/json".into()));
        let Arrival { request, events } =
            verifier::examine_trusted(self.source, &headers, json.as_bytes(), Moment::now());
        for event in events {
            if self.offered.contains(&event.id) {
                continue;
            }
            if self.has(&event.id).await? {
                self.count(|report| report.known += 1);
            } else if !self.wants(&event.kind) {
                self.count(|report| report.unwanted += 1);
            } else {
                let start = self.missing.last().map_or(0, |(_, at)| at.end);
                self.spool
                    .write_all_at(&request.0, start)
                    .context("cannot write to the data folder")?;
                self.offered.insert(event.id.clone());
                self.missing.push((event, start..start + request.0.len() as u64));
                self.count(|_| {});
            }
        }
        Ok(())
    }

    /// Stores what has been kept, oldest first, through the same dedup as any request.
    pub async fn store(&mut self) -> anyhow::Result<()> {
        let mut missing = std::mem::take(&mut self.missing);
        missing.reverse();
        missing.sort_by_key(|(event, _)| event.occurred_at);
        let mut missing = missing.into_iter().peekable();
        while missing.peek().is_some() {
            let (mut arrivals, mut ids, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some((event, at)) =
                missing.next_if(|_| ids.len() < EVENTS_AT_ONCE && bytes < BYTES_AT_ONCE)
            {
                let mut request = vec![0; usize::try_from(at.end - at.start)?];
                self.spool.read_exact_at(&mut request, at.start)?;
                bytes += at.end - at.start;
                ids.push(event.id.clone());
                let events = vec![Event { swept: true, received_at: Moment::now(), ..event }];
                arrivals
                    .push((Arrival { request: PackedRequest(request), events }, Instant::now()));
            }
            let admissions = if self.report.dry_run {
                vec![Admission::New; ids.len()]
            } else {
                let (admitted, admissions) = tokio::sync::oneshot::channel();
                let stored = verifier::store(self.parts, arrivals, |it| drop(admitted.send(it)));
                stored.map_err(|refusal| anyhow!(refusal.detail))?.await?;
                admissions.await.map_err(|_| crate::inbox::InboxError::NotWritten)?
            };
            for (id, admission) in ids.into_iter().zip(admissions) {
                let Report { recovered, ids, known, .. } = &mut self.report;
                if admission == Admission::New {
                    *recovered += 1;
                    ids.extend((ids.len() < IDS_REPORTED).then_some(id));
                } else {
                    *known += 1;
                }
            }
        }
        Ok(())
    }

    /// Stripe lists the whole account's events, whichever of them the endpoint has asked for.
    fn wants(&self, kind: &str) -> bool {
        match (&self.sweep.events, &self.sweep.listing) {
            (Some(patterns), _) => patterns.iter().any(|pattern| pattern.matches(kind)),
            (None, Listing::Stripe { .. }) => self.source.handlers.iter().any(|it| it.wants(kind)),
            (None, Listing::GitHub { .. }) => true,
        }
    }
}
