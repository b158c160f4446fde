//! Finding stored events.

mod cause;
mod filter;

use std::collections::BTreeMap;

use futures_util::{Stream, TryStreamExt, stream};

pub use cause::{CauseId, cause_of};
pub use filter::{Filter, Standing};

use super::{Inbox, Result, blocking};
use crate::event::{Event, Moment, Seq};

/// A search under way, from the newest event back.
pub(super) struct Search {
    pub filter: Filter,
    /// Every event from this one on has been looked at.
    pub before: Seq,
    pub wanted: usize,
    /// Whether the type with each hash matches, for those met so far.
    pub kinds: BTreeMap<u64, bool>,
}

/// What one short read of a search has found.
#[derive(Default)]
pub struct Stretch {
    pub found: Vec<(Seq, Event)>,
    /// How many events, at most, are still to be looked at.
    pub left: u64,
    /// When the last one that was looked at arrived.
    pub reached: Option<Moment>,
}

/// The dead deliveries that have a cause in common.
pub struct Group {
    pub cause: CauseId,
    pub count: u64,
    pub oldest: Event,
    pub newest: Event,
}

impl Inbox {
    /// Every source's event with this provider's id.
    pub async fn find(&self, id: String) -> Result<Vec<(Seq, Event)>> {
        let store = self.store.clone();
        blocking(move || store.find(&id)).await
    }

    /// Up to `limit` matching events from before `before`, newest first.
    pub async fn search(
        &self,
        filter: Filter,
        before: Seq,
        limit: usize,
    ) -> Result<Vec<(Seq, Event)>> {
        self.scan(filter, before, limit).map_ok(|stretch| stretch.found).try_concat().await
    }

    /// The same, as it is found. Dropping the stream ends the search.
    pub fn scan(
        &self,
        filter: Filter,
        before: Seq,
        limit: usize,
    ) -> impl Stream<Item = Result<Stretch>> + use<> {
        let search = Search { filter, before, wanted: limit, kinds: BTreeMap::new() };
        stream::try_unfold((self.clone(), search), async |(inbox, mut search)| {
            if search.wanted == 0 || search.before <= search.filter.from {
                return Ok(None);
            }
            let read = inbox.read(move |reader| Ok((reader.search(&mut search)?, search)));
            let (stretch, search) = read.await?;
            Ok(Some((stretch, (inbox, search))))
        })
    }

    /// Those of these events that are still stored, and match.
    pub async fn look_again(&self, seqs: Vec<Seq>, filter: Filter) -> Result<Vec<(Seq, Event)>> {
        self.read(move |reader| reader.look_again(seqs, &filter)).await
    }

    /// Reads the index, so that the system keeps its scattered pages in memory for the next search.
    pub async fn warm_index(&self) -> Result<()> {
        self.read(super::store::Reader::warm_index).await
    }

    /// The number that the next event will have.
    pub async fn next_seq(&self) -> Result<Seq> {
        self.read(super::store::Reader::search_end).await
    }

    /// The largest groups of the dead deliveries that match, and how many groups there are.
    pub async fn dead_by_cause(&self, filter: Filter, limit: usize) -> Result<(Vec<Group>, usize)> {
        let filter = Filter { standing: Some(Standing::Dead), ..filter };
        let mut tallies = if filter.names_only_deliveries() {
            let filter = filter.clone();
            self.read(move |reader| reader.causes(&filter)).await?
        } else {
            self.tally_causes(&filter).await?
        };
        let causes = tallies.len();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.count));
        tallies.truncate(limit);
        Ok((self.read(move |reader| reader.groups(tallies)).await?, causes))
    }

    async fn tally_causes(&self, filter: &Filter) -> Result<Vec<Tally>> {
        let mut tallies = BTreeMap::new();
        let mut scan = std::pin::pin!(self.scan(filter.clone(), Seq::MAX, usize::MAX));
        while let Some(stretch) = scan.try_next().await? {
            for (seq, event) in stretch.found {
                let dead = event.deliveries.iter().filter(|it| filter.matches_delivery(it));
                for cause in dead.filter_map(CauseId::of) {
                    let first = Tally { cause, count: 0, ends: None };
                    let tally = tallies.entry(cause).or_insert(first);
                    tally.count += 1;
                    tally.ends.get_or_insert((seq, seq)).0 = seq;
                }
            }
        }
        Ok(tallies.into_values().collect())
    }
}

/// A [`Group`] whose events have not been read.
pub(super) struct Tally {
    pub cause: CauseId,
    pub count: u64,
    /// The oldest and the newest, unless they are those of the whole cause.
    pub ends: Option<(Seq, Seq)>,
}
