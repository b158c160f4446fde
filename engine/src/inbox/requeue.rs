//! Giving deliveries that have ended another turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Inbox, Result, blocking};
use crate::event::{Delivery, Name, State};

impl Inbox {
    /// Requeues the selected deliveries, and returns how many.
    pub async fn requeue(&self, which: Selection) -> Result<u64> {
        let (which, mut count, mut position) = (Arc::new(which), 0, Some(0));
        while let Some(from) = position {
            // Found off the writer's thread, since that may mean reading every event.
            let (store, selection) = (self.store.clone(), which.clone());
            let (seqs, next) = blocking(move || store.select(&selection, from)).await?;
            if !seqs.is_empty() {
                let which = which.clone();
                count += self.write(move |writer| writer.requeue(&seqs, &which)).await?;
            }
            position = next;
        }
        Ok(count)
    }

    /// Requeues deliveries whose commits Postgres no longer has, and returns how many.
    /// `surviving` is the last serial that it does have, for each lane that lost some.
    pub async fn rewind(&self, handler: Name, surviving: BTreeMap<i64, i64>) -> Result<u64> {
        // Outcomes that are still queued may be among the lost.
        self.write(|_| Ok(())).await?;
        let which = Selection::Lost { surviving: surviving.clone() };
        let count = self.requeue(which).await?;
        // Last, so that a crash before it leaves the loss to be noticed again.
        self.update_handler(handler, |record| record.marks.extend(surviving)).await?;
        Ok(count)
    }
}

/// Deliveries to queue again.
#[derive(Debug)]
pub enum Selection {
    /// A handler's dead ones.
    Dead { handler: Name },
    /// The dead ones of the events with a provider's id.
    DeadOf { id: String, handler: Option<Name> },
    /// Those that went out after each lane's surviving serial. A lane is one handler's.
    Lost { surviving: BTreeMap<i64, i64> },
}

impl Selection {
    pub(super) fn includes(&self, delivery: &Delivery) -> bool {
        match (self, &delivery.state) {
            (Self::Dead { handler }, State::Dead) => *handler == delivery.handler,
            (Self::DeadOf { handler, .. }, State::Dead) => {
                handler.as_ref().is_none_or(|handler| *handler == delivery.handler)
            }
            (
                Self::Lost { surviving, .. },
                State::Done(Some(mark)) | State::Skipped(Some(mark)),
            ) => surviving.get(&mark.lane).is_some_and(|&serial| mark.serial > serial),
            _ => false,
        }
    }
}
