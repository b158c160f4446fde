//! Giving deliveries that have ended another turn, or letting them go.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;

use super::rules::Touches;
use super::{Backend, Filter, Inbox, Result};
use crate::event::{Delivery, Event, Meter, Moment, Name, Rate, Seq, State};

/// Enough to stay ahead of the retries' own outcomes, which share the commits, and few enough that
/// the log has room for what arrives during one.
const MENDED_AT_ONCE: usize = 8_000;
/// Old dead letters are a page each on a cold disk, which answers several reads in the time of one.
const READERS: u64 = 8;

/// What to do with deliveries that have died.
#[derive(Debug, Clone, Copy)]
pub enum Remedy {
    /// Oldest first. Each has its time on disk, so the rate survives a restart.
    Retry(Option<Rate>),
    Dismiss,
}

/// Some dead or dismissed deliveries, as they were when they were looked for.
pub struct Selection {
    filter: Arc<Filter>,
    pub remedy: Remedy,
    /// Oldest first.
    seqs: Vec<Seq>,
    pub deliveries: u64,
}

impl Inbox {
    /// The deliveries that match, among all events or those with one id.
    pub async fn select(
        &self,
        filter: Filter,
        id: Option<String>,
        remedy: Remedy,
    ) -> Result<Selection> {
        let ranges: Vec<_> = if let Some(id) = id {
            self.find(id).await?.iter().map(|&(seq, _)| seq..seq + 1).collect()
        } else {
            let share = self.next_seq().await?.div_ceil(READERS);
            (0..READERS).map(|reader| reader * share..(reader + 1) * share).collect()
        };
        let of_range = ranges.into_iter().map(|seqs| {
            let scan =
                self.scan(Filter { from: seqs.start, ..filter.clone() }, seqs.end, usize::MAX);
            let count =
                |(seq, mut event)| (seq, selected(&filter, remedy, &mut event).count() as u64);
            scan.map_ok(move |it| it.found.into_iter().map(count).collect::<Vec<_>>()).try_concat()
        });
        let mut found = try_join_all(of_range).await?.concat();
        found.sort_unstable();
        let (seqs, counts): (_, Vec<u64>) = found.into_iter().unzip();
        Ok(Selection { filter: Arc::new(filter), remedy, seqs, deliveries: counts.iter().sum() })
    }

    /// Returns how many deliveries were still as they had been selected, and so were changed.
    pub async fn mend(&self, selection: Selection) -> Result<u64> {
        let (mut count, mut meter) = (0, Meter::default());
        let (remedy, started) = (selection.remedy, Moment::now());
        for seqs in selection.seqs.chunks(MENDED_AT_ONCE) {
            let (seqs, filter) = (seqs.to_vec(), selection.filter.clone());
            (count, meter) = self
                .write(Touches::events(seqs.clone()), move |records| {
                    records.edit_each(&seqs, |event| {
                        for delivery in selected(&filter, remedy, event) {
                            count += 1;
                            match remedy {
                                Remedy::Dismiss => delivery.state = State::Dismissed,
                                Remedy::Retry(None) => delivery.requeue(started),
                                Remedy::Retry(Some(rate)) => {
                                    delivery.requeue(meter.ready_at(rate).max(started));
                                    meter.spend(rate, 1, started);
                                }
                            }
                        }
                    })?;
                    Ok((count, meter))
                })
                .await?;
        }
        Ok(count)
    }

    /// Requeues deliveries whose commits Postgres no longer has, and returns how many.
    /// `surviving` is the last serial that it does have, for each lane that lost some.
    pub async fn rewind(&self, handler: Name, surviving: BTreeMap<i64, i64>) -> Result<u64> {
        // Outcomes that are still queued may be among the lost.
        match &self.backend {
            Backend::Local(local) => local.flush().await?,
            Backend::Shared(shared) => shared.revoke_leases(&handler).await?,
        }
        let (lanes, mut count, mut position) = (Arc::new(surviving.clone()), 0, Some(0));
        while let Some(from) = position {
            let mut excerpt = self.excerpt(from..Seq::MAX, |_, _| false).await?;
            excerpt.events.retain_mut(|(_, event)| lost(&lanes, event).next().is_some());
            let seqs = excerpt.events.iter().map(|it| it.0).collect::<Vec<_>>();
            position = excerpt.next;
            if seqs.is_empty() {
                continue;
            }
            let (lanes, now) = (lanes.clone(), Moment::now());
            count = self
                .write(Touches::events(seqs.clone()), move |records| {
                    records.edit_each(&seqs, |event| {
                        for delivery in lost(&lanes, event) {
                            delivery.requeue(now);
                            count += 1;
                        }
                    })?;
                    Ok(count)
                })
                .await?;
        }
        // Last, so that a crash before it leaves the loss to be noticed again.
        self.update_handler(handler, |record| record.marks.extend(surviving)).await?;
        Ok(count)
    }
}

fn selected<'e>(
    filter: &Filter,
    remedy: Remedy,
    event: &'e mut Event,
) -> impl Iterator<Item = &'e mut Delivery> {
    // Without its body, an event cannot run again.
    let possible = event.gone.is_none() || matches!(remedy, Remedy::Dismiss);
    event.deliveries.iter_mut().filter(move |delivery| {
        possible
            && matches!(delivery.state, State::Dead | State::Dismissed)
            && filter.matches_delivery(delivery)
    })
}

/// Those that went out after their lane's surviving serial. A lane is one handler's.
fn lost<'e>(
    surviving: &BTreeMap<i64, i64>,
    event: &'e mut Event,
) -> impl Iterator<Item = &'e mut Delivery> {
    event.deliveries.iter_mut().filter(|delivery| match delivery.state {
        State::Done(Some(mark)) | State::Skipped(Some(mark)) => {
            surviving.get(&mark.lane).is_some_and(|&serial| mark.serial > serial)
        }
        _ => false,
    })
}
