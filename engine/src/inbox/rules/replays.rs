//! Replays' records. A handler runs its replays one after another, oldest first.

use super::Records;
use crate::event::{Delivery, Moment, Name, Seq, State};
use crate::inbox::{Feeding, Replay, ReplayState, Result};

/// For each handler.
const MOST_ENDED: usize = 20;

pub fn start_replays(records: &mut dyn Records, mut replays: Vec<Replay>) -> Result<Vec<Replay>> {
    let mut earlier = records.replays()?;
    earlier.sort_by_key(|replay| std::cmp::Reverse(replay.id));
    let second = Moment::now().since(Delivery::FIRST_SECOND).as_secs().try_into().unwrap_or(0);
    let id = earlier.first().map_or(1, |latest| latest.id + 1).max(second);
    for replay in &mut replays {
        replay.id = id;
        records.set_replay(&replay.handler, id, Some(replay))?;
        let ended = earlier
            .iter()
            .filter(|it| it.handler == replay.handler && it.state != ReplayState::Running);
        for forgotten in ended.skip(MOST_ENDED - 1) {
            records.set_replay(&forgotten.handler, forgotten.id, None)?;
        }
    }
    Ok(replays)
}

pub fn feed_replay(
    records: &mut dyn Records,
    handler: &Name,
    id: u32,
    feeding: Feeding,
) -> Result<Option<Replay>> {
    edit(records, handler, id, |replay| {
        if replay.state != ReplayState::Running {
            return;
        }
        replay.due.retain(|seq| !feeding.overtaken.contains(seq));
        replay.due.extend(feeding.due.into_iter().filter(|seq| replay.ahead.contains(seq)));
        replay.ahead.start = feeding.next.max(replay.ahead.start);
        if replay.due.is_empty() && replay.ahead.is_empty() {
            replay.state = ReplayState::Finished;
        }
    })
}

pub fn cancel_replay(records: &mut dyn Records, handler: &Name, id: u32) -> Result<()> {
    let cancel = |replay: &mut Replay| {
        if replay.state == ReplayState::Running {
            replay.state = ReplayState::Cancelled;
            replay.due.clear();
        }
    };
    edit(records, handler, id, cancel).map(drop)
}

pub(super) fn count_replayed(
    records: &mut dyn Records,
    handler: &Name,
    id: u32,
    settled: &[(Seq, Delivery)],
) -> Result<()> {
    let count = |replay: &mut Replay| {
        for (seq, delivery) in settled {
            replay.due.remove(seq);
            replay.ran += 1;
            replay.failed +=
                u64::from(!matches!(delivery.state, State::Done(_) | State::Skipped(_)));
        }
    };
    edit(records, handler, id, count).map(drop)
}

fn edit(
    records: &mut dyn Records,
    handler: &Name,
    id: u32,
    change: impl FnOnce(&mut Replay),
) -> Result<Option<Replay>> {
    let Some(mut replay) = records.replay(handler, id)? else { return Ok(None) };
    change(&mut replay);
    records.set_replay(handler, id, Some(&replay))?;
    Ok(Some(replay))
}
