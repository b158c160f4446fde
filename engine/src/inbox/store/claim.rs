//! Claiming a handler's next batch. It only reads, so it never waits for the writer.

use std::sync::Arc;

use super::choice::{Choice, Chosen, choose, waits_for_key};
use super::tables::hash;
use super::{Reader, Store};
use crate::event::{Job, Name, Request, Seq};
use crate::inbox::lease::Leases;
use crate::inbox::{Ask, Claim, InboxError, Result};

impl Store {
    pub fn waits_for_key(
        &self,
        leases: &Leases,
        handler: &Name,
        seq: Seq,
        key: &str,
        strict: bool,
    ) -> Result<bool> {
        let held = leases.held_by(handler);
        self.read(|reader| waits_for_key(reader, handler, &held.lock(), (seq, hash(key)), strict))
    }

    /// Beside the claim, the deliveries that should step out of later claims' way.
    pub fn claim(
        &self,
        leases: &Arc<Leases>,
        handler: &Name,
        ask: Ask,
    ) -> Result<(Claim, Vec<Seq>)> {
        // Its outcome could not be written, so the work would only be done again and again.
        if !self.is_open() {
            return Err(InboxError::Closed);
        }
        self.with_database(|database| {
            let (mut lease, (reader, choice, record)) = leases.take(handler.clone(), |held| {
                let reader = Reader::new(database)?;
                let record = reader.handler(handler)?;
                let choice = if record.paused {
                    Choice::default()
                } else {
                    choose(&reader, handler, held, ask)?
                };
                let leased = choice.chosen.iter().map(|it| (it.seq, it.key)).collect();
                Ok::<_, InboxError>((leased, choice.replay, (reader, choice, record)))
            })?;
            let Choice { chosen, mut next_due, in_the_way, .. } = choice;
            let jobs = load(&reader, chosen, ask.bytes)?;
            if lease.truncate(jobs.len()) {
                next_due = Some(ask.now);
            }
            Ok((Claim { lease, jobs, next_due, record }, in_the_way))
        })
    }
}

/// As many of the events as fit in `budget`. Those of one request share it.
fn load(reader: &Reader, chosen: Vec<Chosen>, budget: usize) -> Result<Vec<Job>> {
    let (mut jobs, mut bytes) = (Vec::<Job>::with_capacity(chosen.len()), 0);
    for Chosen { seq, event, delivery, .. } in chosen {
        let request: Arc<Request> = match jobs.last() {
            Some(last) if last.event.content.request == event.content.request => {
                last.request.clone()
            }
            _ if bytes >= budget => break,
            _ => {
                let request = reader.request(event.content.request)?;
                bytes += request.size();
                Arc::new(request)
            }
        };
        jobs.push(Job { seq, event, delivery, request });
    }
    Ok(jobs)
}
