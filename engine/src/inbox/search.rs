//! Finding stored events.

mod cause;
mod filter;

use std::collections::BTreeMap;

use futures_util::{Stream, TryStreamExt, stream};

pub use cause::{CauseId, cause_of};
pub use filter::{Filter, Standing};

use super::{Backend, Inbox, InboxError, Result};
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
        either!(self, it => it.find(id).await)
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
        stream::try_unfold((self.clone(), search), async |(inbox, search)| {
            if search.wanted == 0 || search.before <= search.filter.from {
                return Ok(None);
            }
            let (stretch, search) = either!(inbox, it => it.search(search).await)?;
            Ok(Some((stretch, (inbox, search))))
        })
    }

    /// Those of these events that are still stored, and match.
    pub async fn look_again(&self, seqs: Vec<Seq>, filter: Filter) -> Result<Vec<(Seq, Event)>> {
        let mut found = Vec::new();
        for (seq, event) in either!(self, it => it.events(seqs).await)? {
            let matches = match filter.matches(&event) {
                true if filter.reads_bodies() => match self.request(event.content.request).await {
                    Err(InboxError::NoSuchRequest) => false,
                    request => event.gone.is_none() && filter.matches_body(&event, &request?),
                },
                matches => matches,
            };
            found.extend(matches.then_some((seq, event)));
        }
        Ok(found)
    }

    /// Reads the file's index, so that the system keeps its scattered pages in memory for the next search.
    pub async fn warm_index(&self) -> Result<()> {
        let Backend::Local(local) = &self.backend else { return Ok(()) };
        local.warm_index().await
    }

    /// A number that every stored event is before, and every later one will not be.
    pub async fn next_seq(&self) -> Result<Seq> {
        either!(self, it => it.next_seq().await)
    }

    /// The largest groups of the dead deliveries that match, and how many groups there are.
    pub async fn dead_by_cause(&self, filter: Filter, limit: usize) -> Result<(Vec<Group>, usize)> {
        let filter = Filter { standing: Some(Standing::Dead), ..filter };
        let mut tallies = if filter.names_only_deliveries() {
            either!(self, it => it.causes(filter.clone()).await)?
        } else {
            self.tally_causes(&filter).await?
        };
        let causes = tallies.len();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.count));
        tallies.truncate(limit);
        let ends = tallies.iter().flat_map(|tally| [tally.oldest, tally.newest]).collect();
        let ends = BTreeMap::from_iter(either!(self, it => it.events(ends).await)?);
        let groups = tallies.into_iter().filter_map(|Tally { cause, count, oldest, newest }| {
            // It may have been retried since it was counted.
            let dead = |seq| {
                ends.get(&seq)
                    .filter(|it| it.deliveries.iter().any(|it| CauseId::of(it) == Some(cause)))
            };
            let (oldest, newest) = (dead(oldest).or(dead(newest))?, dead(newest).or(dead(oldest))?);
            Some(Group { cause, count, oldest: oldest.clone(), newest: newest.clone() })
        });
        Ok((groups.collect(), causes))
    }

    async fn tally_causes(&self, filter: &Filter) -> Result<Vec<Tally>> {
        let mut tallies = BTreeMap::new();
        let mut scan = std::pin::pin!(self.scan(filter.clone(), Seq::MAX, usize::MAX));
        while let Some(stretch) = scan.try_next().await? {
            for (seq, event) in stretch.found {
                let dead = event.deliveries.iter().filter(|it| filter.matches_delivery(it));
                for cause in dead.filter_map(CauseId::of) {
                    let first = Tally { cause, count: 0, oldest: seq, newest: seq };
                    let tally = tallies.entry(cause).or_insert(first);
                    tally.count += 1;
                    tally.oldest = seq;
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
    pub oldest: Seq,
    pub newest: Seq,
}
