//! Carrying retention out, faster than events arrive.
//!
//! An index by time would cost every event another write. Instead memory holds, for each block of
//! events, when it is next worth reading. A start or a new retention reads them all once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::retention::{Policy, patience};
use super::{Upkeep, now};
use crate::event::{Event, Moment, Name, Seq};
use crate::inbox::{Inbox, InboxError, Result};

const BLOCK: Seq = 2_000;
const NOTE: &str = "retention";
const LAST_IMPORT: &str = "last import";
/// Events in one commit, for which new deliveries wait. It is more only to stay ahead of intake.
const STRIDE: usize = 256;
const LONGEST_STRIDE: usize = 20_000;
/// An event is pruned twice: its body, and later its record.
const OUTPACE_BY: usize = 3;
/// Each block is read this often anyway, since a late copy can give an expired event a body again.
const LONGEST_UNREAD: Duration = Duration::from_hours(24);

struct Pruner {
    inbox: Inbox,
    policy: Arc<Policy>,
    last_import: Option<Moment>,
    /// By each block's first number.
    looks: BTreeMap<Seq, Moment>,
    /// Every event from `end` on arrived after `end_seen_at`.
    end: Seq,
    end_seen_at: Moment,
}

impl Upkeep {
    /// Every source that the config has, or has had.
    pub async fn sources(&self) -> Result<Vec<Name>> {
        let policy: Policy = self.inbox.note(NOTE).await?.unwrap_or_default();
        Ok(policy.updated(&self.config.load()).sources())
    }

    /// Tells the node that prunes of events that are older than their place in the order of arrival.
    pub(super) async fn note_import(&self) -> Result<()> {
        self.inbox.set_note(LAST_IMPORT, &Moment::now()).await
    }

    pub(super) async fn keep_pruning(&self) {
        let mut pruner = None;
        loop {
            if let Err(error) = self.prune(&mut pruner).await {
                tracing::debug!(%error, "retention must wait for the inbox");
                pruner = None;
            }
            let shortest = pruner.as_ref().map_or(Duration::MAX, |it| it.policy.shortest());
            tokio::time::sleep(patience(shortest, Duration::from_secs(1))).await;
        }
    }

    async fn prune(&self, pruner: &mut Option<Pruner>) -> Result<()> {
        let policy = match pruner {
            Some(pruner) => pruner.policy.clone(),
            None => Arc::new(self.inbox.note(NOTE).await?.unwrap_or_default()),
        };
        let updated = policy.updated(&self.config.load());
        if updated != *policy {
            self.inbox.set_note(NOTE, &updated).await?;
        }
        let last_import = self.inbox.note(LAST_IMPORT).await?;
        pruner.take_if(|pruner| pruner.last_import != last_import || updated != *policy);
        let pruner = pruner.get_or_insert_with(|| Pruner {
            inbox: self.inbox.clone(),
            policy: Arc::new(updated.clone()),
            last_import,
            looks: BTreeMap::new(),
            end: 0,
            end_seen_at: Moment::default(),
        });
        // A retention that has just been lengthened must stop a long pass at once.
        pruner.pass(|| updated.updated(&self.config.load()) == updated).await
    }
}

impl Pruner {
    async fn pass(&mut self, still_holds: impl Fn() -> bool) -> Result<()> {
        let (now, mut stride, mut due) = (now(), STRIDE, Vec::new());
        self.note_arrivals().await?;
        let blocks = self.looks.iter().filter(|(_, look)| **look <= now).map(|(&block, _)| block);
        let mut blocks = blocks.collect::<Vec<_>>().into_iter();
        while (blocks.len() > 0 || !due.is_empty()) && still_holds() {
            let started = Instant::now();
            if due.len() < stride
                && let Some(block) = blocks.next()
            {
                due.extend(self.read(block, now).await?);
            } else {
                let seqs = due.drain(..stride.min(due.len())).collect();
                for (seq, event) in self.inbox.prune(seqs, self.policy.clone(), now).await? {
                    self.plan_for(seq, &event, now);
                }
                stride = (OUTPACE_BY * self.note_arrivals().await?).clamp(STRIDE, LONGEST_STRIDE);
            }
            if stride == STRIDE && started.elapsed().as_millis() > 0 {
                tokio::time::sleep(started.elapsed()).await;
            }
        }
        if !still_holds() {
            (self.end, self.end_seen_at) = Default::default();
        }
        Ok(())
    }

    /// A block's events that are due. It plans for the others.
    async fn read(&mut self, block: Seq, now: Moment) -> Result<Vec<Seq>> {
        self.looks.remove(&block);
        let excerpt = match self.inbox.excerpt(block..block + BLOCK, |_, _| false).await {
            // One bad record must not let the disk fill up.
            Err(error @ InboxError::Damaged(_)) => {
                tracing::error!(%error, "retention passes over some events; run `hookmoor verify`");
                self.look_by(block, now + LONGEST_UNREAD);
                return Ok(Vec::new());
            }
            excerpt => excerpt?,
        };
        let mut due = Vec::new();
        for (seq, event) in excerpt.events {
            if self.policy.due(&event).is_some_and(|due| due <= now) {
                due.push(seq);
            } else {
                self.plan_for(seq, &event, now);
            }
        }
        Ok(due)
    }

    /// Plans for new events without reading them, and returns how many there are.
    async fn note_arrivals(&mut self) -> Result<usize> {
        let seen_at = Moment::now();
        let (from, end) = (self.end, self.inbox.next_seq().await?);
        let soonest = self.end_seen_at + self.policy.shortest().min(LONGEST_UNREAD);
        for block in (from / BLOCK..end.div_ceil(BLOCK)).filter(|_| from < end) {
            self.look_by(block * BLOCK, soonest);
        }
        (self.end, self.end_seen_at) = (end, seen_at);
        Ok(usize::try_from(end.saturating_sub(from)).unwrap_or(LONGEST_STRIDE))
    }

    fn plan_for(&mut self, seq: Seq, event: &Event, now: Moment) {
        let latest = now + LONGEST_UNREAD;
        self.look_by(
            seq,
            self.policy.next_look(event, now).map_or(latest, |look| look.min(latest)),
        );
    }

    fn look_by(&mut self, seq: Seq, moment: Moment) {
        let look = self.looks.entry(seq - seq % BLOCK).or_insert(moment);
        *look = moment.min(*look);
    }
}
