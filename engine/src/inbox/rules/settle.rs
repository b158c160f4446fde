//! Moving pending deliveries on.

use super::Records;
use super::replays::count_replayed;
use crate::event::{Delivery, Event, Moment, Pending, Seq, State, Turn};
use crate::inbox::{Lease, Result, Settled};

pub fn settle(records: &mut dyn Records, lease: &Lease, settled: Settled) -> Result<()> {
    if let Some(replay) = lease.replay {
        count_replayed(records, &lease.handler, replay, &settled.deliveries)?;
    }
    for (seq, delivery) in settled.deliveries {
        assert!(lease.covers(seq), "only a lease's holder may settle");
        records.edit(seq, |event| {
            // Retention spares what is pending, which an event that is being replayed is not.
            if lease.replay.is_some() && event.gone.is_some() {
                return;
            }
            if let Some(stored) = event.delivery_mut(&lease.handler) {
                *stored = delivery;
            } else {
                event.deliveries.push(delivery);
                event.hold = None;
            }
        })?;
    }
    if let Some(mark) = settled.mark {
        records.handler(&lease.handler)?.marks.insert(mark.lane, mark.serial);
    }
    Ok(())
}

/// Moves deliveries that are due, but wait for their ordering keys, out of claims' way.
pub fn put_behind(
    records: &mut dyn Records,
    handler: &str,
    seqs: &[Seq],
    now: Moment,
) -> Result<()> {
    let is_due = |turn| turn == Turn::Arrival || matches!(turn, Turn::At(due) if due <= now);
    records.edit_each(seqs, |event| {
        if let Some(pending) = pending(event, handler).filter(|pending| is_due(pending.turn)) {
            pending.turn = Turn::Behind;
        }
    })
}

/// Gives blocked deliveries a turn. Only a probe keeps its blocker: its success is what frees the others.
pub fn unblock(
    records: &mut dyn Records,
    handler: &str,
    seqs: &[Seq],
    probing: bool,
) -> Result<()> {
    let now = Moment::now();
    records.edit_each(seqs, |event| {
        if let Some(pending) =
            pending(event, handler).filter(|pending| pending.turn == Turn::Unblocked)
        {
            pending.turn = Turn::At(now);
            pending.blocked_by.take_if(|_| !probing);
        }
    })
}

fn pending<'e>(event: &'e mut Event, handler: &str) -> Option<&'e mut Pending> {
    match event.delivery_mut(handler) {
        Some(Delivery { state: State::Pending(pending), .. }) => Some(pending),
        _ => None,
    }
}
