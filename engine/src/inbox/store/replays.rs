//! Replays' records. A handler runs its replays one after another, oldest first.

use std::ops::Range;

use redb::ReadableTable;

use super::tables::{self, REPLAYS, decode, encode};
use super::{Reader, Writer};
use crate::event::{Delivery, Event, Moment, Name, Seq, State};
use crate::inbox::{PAGE, Replay, ReplayState, Result};

/// For each handler.
const MOST_ENDED: usize = 20;

type Key = (&'static str, u32);

impl Reader {
    pub fn replays(&self) -> Result<Vec<Replay>> {
        all(&self.transaction.open_table(REPLAYS)?)
    }

    pub(super) fn running_replays(
        &self,
        handler: &str,
    ) -> Result<impl Iterator<Item = Result<Replay>>> {
        let table = self.transaction.open_table(REPLAYS)?;
        let replays = table.range_owned((handler, 0)..=(handler, u32::MAX))?;
        let replays = replays.map(|entry| decode::<Replay>("replay", entry?.1.value()));
        Ok(replays.filter(|it| !it.as_ref().is_ok_and(|it| it.state != ReplayState::Running)))
    }

    pub fn replayable(&self, seq: Seq) -> Result<Option<Event>> {
        replayable(&self.events, seq)
    }

    pub fn span(&self) -> Result<Range<Seq>> {
        Ok(0..self.head()?.next_seq)
    }

    pub fn events_in(&self, range: Range<Seq>) -> Result<Vec<(Seq, Event)>> {
        let mut page: Vec<_> = self.events_from(range.start)?.take(PAGE).collect::<Result<_>>()?;
        page.retain(|(seq, _)| range.contains(seq));
        Ok(page)
    }
}

impl Writer<'_> {
    pub fn start_replays(&mut self, mut replays: Vec<Replay>) -> Result<Vec<Replay>> {
        let mut table = self.transaction.open_table(REPLAYS)?;
        let earlier = all(&table)?;
        let second = Moment::now().since(Delivery::FIRST_SECOND).as_secs().try_into().unwrap_or(0);
        let id = earlier.last().map_or(1, |latest| latest.id + 1).max(second);
        for replay in &mut replays {
            replay.id = id;
            table.insert((&*replay.handler, id), &*encode(replay))?;
            let ended = (earlier.iter().rev())
                .filter(|it| it.handler == replay.handler && it.state != ReplayState::Running);
            for forgotten in ended.skip(MOST_ENDED - 1) {
                table.remove((&*forgotten.handler, forgotten.id))?;
            }
        }
        Ok(replays)
    }

    pub fn feed_replay(
        &mut self,
        handler: &Name,
        id: u32,
        due: Vec<Seq>,
        next: Seq,
    ) -> Result<Option<Replay>> {
        self.wake(handler);
        self.edit_replay(handler, id, |writer, replay| {
            if replay.state != ReplayState::Running {
                return Ok(());
            }
            // Retention or an erasure may have overtaken it, and then no claim takes the event.
            while let Some(&first) = replay.due.first()
                && replayable(&writer.events, first)?.is_none()
            {
                replay.due.pop_first();
            }
            replay.due.extend(due.into_iter().filter(|seq| replay.ahead.contains(seq)));
            replay.ahead.start = next.max(replay.ahead.start);
            if replay.due.is_empty() && replay.ahead.is_empty() {
                replay.state = ReplayState::Finished;
            }
            Ok(())
        })
    }

    pub fn cancel_replay(&mut self, handler: &Name, id: u32) -> Result<Option<Replay>> {
        self.edit_replay(handler, id, |_, replay| {
            if replay.state == ReplayState::Running {
                replay.state = ReplayState::Cancelled;
                replay.due.clear();
            }
            Ok(())
        })
    }

    pub(super) fn count_replayed(
        &mut self,
        handler: &str,
        id: u32,
        settled: &[(Seq, Delivery)],
    ) -> Result<()> {
        let count = |_: &Self, replay: &mut Replay| {
            for (seq, delivery) in settled {
                replay.due.remove(seq);
                replay.ran += 1;
                replay.failed +=
                    u64::from(!matches!(delivery.state, State::Done(_) | State::Skipped(_)));
            }
            Ok(())
        };
        self.edit_replay(handler, id, count).map(drop)
    }

    fn edit_replay(
        &mut self,
        handler: &str,
        id: u32,
        change: impl FnOnce(&Self, &mut Replay) -> Result<()>,
    ) -> Result<Option<Replay>> {
        let mut table = self.transaction.open_table(REPLAYS)?;
        let stored = table.get((handler, id))?.map(|bytes| decode("replay", bytes.value()));
        let Some(mut replay) = stored.transpose()? else { return Ok(None) };
        change(self, &mut replay)?;
        table.insert((handler, id), &*encode(&replay))?;
        Ok(Some(replay))
    }
}

fn all(table: &impl ReadableTable<Key, &'static [u8]>) -> Result<Vec<Replay>> {
    let replays = table.iter()?.map(|entry| decode("replay", entry?.1.value()));
    let mut replays: Vec<Replay> = replays.collect::<Result<_>>()?;
    replays.sort_by_key(|replay| replay.id);
    Ok(replays)
}

pub(super) fn replayable(
    events: &impl ReadableTable<Seq, &'static [u8]>,
    seq: Seq,
) -> Result<Option<Event>> {
    Ok(tables::event_if_kept(events, seq)?.filter(|event| event.gone.is_none()))
}
