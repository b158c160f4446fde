//! Claiming a handler's next batch. It only reads, so it never waits for the writer.

use std::ops::RangeInclusive;
use std::sync::Arc;

use redb::ReadableTable;

use super::leases::Leases;
use super::{Reader, Store, tables};
use crate::event::{Event, Name, Seq, State};
use crate::inbox::choice::{Choice, Queues, Waiting, choose};
use crate::inbox::encoding::decode;
use crate::inbox::lease::{Leased, Tenure, jobs};
use crate::inbox::queues::{Place, ordering_key};
use crate::inbox::{Ask, Claim, InboxError, Lease, Replay, ReplayState, Result};

impl Store {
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
            let held = leases.held_by(handler);
            let mut held = held.lock();
            let reader = Reader::new(database)?;
            let record = reader.handler(handler)?;
            let Choice { chosen, mut next_due, replay, in_the_way } = if record.paused {
                Choice::default()
            } else {
                choose(&reader, handler, &held, ask)?
            };
            let taken: Vec<Leased> = chosen.iter().map(|it| (it.seq, it.key)).collect();
            held.add(&taken, replay);
            drop(held);

            let mut lease = Lease {
                handler: handler.clone(),
                replay,
                leased: taken,
                tenure: Tenure::Local(leases.clone()),
            };
            let events = chosen.into_iter().map(|it| (it.seq, it.event));
            let jobs = jobs(events, handler, replay, ask.bytes, |id| reader.request(id).map(Some))?;
            if jobs.len() < lease.leased.len() {
                leases.give_back(handler, &lease.leased.split_off(jobs.len()), None);
                next_due = Some(ask.now);
            }
            Ok((Claim { lease, jobs, next_due, record }, in_the_way))
        })
    }
}

impl Queues for Reader {
    type Event = Event;

    fn places(&self, range: RangeInclusive<Place>) -> Result<impl Iterator<Item = Result<Place>>> {
        Ok(self.queues.range(range)?.map(|entry| Ok(entry?.0.value())))
    }

    fn waiting(&self, handler: &str, seq: Seq) -> Result<Option<Waiting<Event>>> {
        let event = self.event(seq)?;
        let Some(State::Pending(pending)) = event.delivery(handler).map(|it| &it.state) else {
            return Err(InboxError::Damaged("queue"));
        };
        Ok(Some(Waiting { seq, key: ordering_key(&event), alone: pending.alone, event }))
    }

    fn running_replay(&self, handler: &str) -> Result<Option<Replay>> {
        for entry in self
            .transaction
            .open_table(tables::REPLAYS)?
            .range((handler, 0)..=(handler, u32::MAX))?
        {
            let replay: Replay = decode("replay", entry?.1.value())?;
            if replay.state == ReplayState::Running {
                return Ok(Some(replay));
            }
        }
        Ok(None)
    }

    fn replayed(&self, seq: Seq) -> Result<Option<Waiting<Event>>> {
        let event = self.event_if_kept(seq)?.filter(|event| event.gone.is_none());
        Ok(event.map(|event| Waiting { seq, key: ordering_key(&event), alone: false, event }))
    }
}
