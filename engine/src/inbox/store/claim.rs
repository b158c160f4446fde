//! Choosing a handler's next batch. It only reads, so it never waits for the writer.

use std::collections::HashSet;
use std::sync::Arc;

use redb::ReadableTable;

use super::tables::Queue;
use super::{Reader, Store};
use crate::event::{Job, Moment, Name, Request, Seq, State};
use crate::inbox::lease::Leases;
use crate::inbox::{Ask, Claim, InboxError, Result};

/// How many loners to look past for deliveries that can share a batch.
const MOST_LONERS_PASSED: usize = 4_096;

impl Store {
    pub fn claim(&self, leases: &Arc<Leases>, handler: &Name, ask: Ask) -> Result<Claim> {
        // Its outcome could not be written, so the work would only be done again and again.
        if !self.is_open() {
            return Err(InboxError::Closed);
        }
        self.with_database(|database| {
            let (mut lease, (reader, mut next_due, record)) =
                leases.take(handler.clone(), |held| {
                    let reader = Reader::new(database)?;
                    let record = reader.handler(handler)?;
                    let (seqs, next_due) = if record.paused {
                        (Vec::new(), None)
                    } else {
                        choose(&reader, handler, held, ask)?
                    };
                    Ok::<_, InboxError>((seqs, (reader, next_due, record)))
                })?;
            let jobs = load(&reader, handler, &lease.seqs, ask.bytes)?;
            if jobs.len() < lease.seqs.len() {
                lease.truncate(jobs.len());
                next_due = Some(ask.now);
            }
            Ok(Claim { lease, jobs, next_due, record })
        })
    }
}

/// The events to run, in order, and when the next one is due.
fn choose(
    reader: &Reader,
    handler: &str,
    held: &HashSet<Seq>,
    ask: Ask,
) -> Result<(Vec<Seq>, Option<Moment>)> {
    let mut arrivals = Vec::new();
    for seq in reader.queued(Queue::Arrivals, handler, 0..Seq::MAX)? {
        arrivals.extend(Some(seq?).filter(|seq| !held.contains(seq)));
        if arrivals.len() > ask.count {
            break;
        }
    }

    // Timers leave half the batch to arrivals, so that mass retries do not hold up live events.
    let room = ask.count - arrivals.len().min(ask.count / 2);
    let (mut chosen, mut next_due, mut passed) = (Vec::new(), None, 0);
    for entry in reader.queues.range(Queue::Timers.from(handler, 0, 0))? {
        let (_, _, due, seq) = entry?.0.value();
        let due = Moment::from_millis(due);
        if held.contains(&seq) {
            continue;
        }
        if due > ask.now || chosen.len() == room {
            next_due = Some(due.max(ask.now));
            break;
        }
        match reader.event(seq)?.delivery(handler).map(|delivery| &delivery.state) {
            Some(State::Pending(pending)) if pending.alone && ask.loner => {
                return Ok((vec![seq], Some(ask.now)));
            }
            // The loner that is running wakes the handler when it ends.
            Some(State::Pending(pending)) if pending.alone => passed += 1,
            _ => chosen.push(seq),
        }
        if passed == MOST_LONERS_PASSED {
            break;
        }
    }

    chosen.extend(arrivals);
    if chosen.len() > ask.count {
        chosen.truncate(ask.count);
        next_due = Some(ask.now);
    }
    chosen.sort_unstable();
    Ok((chosen, next_due))
}

/// As many of the events as fit in `budget`. Those of one request share it.
fn load(reader: &Reader, handler: &str, seqs: &[Seq], budget: usize) -> Result<Vec<Job>> {
    let (mut jobs, mut bytes) = (Vec::<Job>::with_capacity(seqs.len()), 0);
    for &seq in seqs {
        let event = reader.event(seq)?;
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
        let delivery = event.delivery(handler).ok_or(InboxError::Damaged("queue"))?.clone();
        jobs.push(Job { seq, event, delivery, request });
    }
    Ok(jobs)
}
