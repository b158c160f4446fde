//! Finding stored events.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Inbox, Result, blocking};
use crate::event::{Delivery, Event, Hold, Seq, State};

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
        let (filter, mut found, mut position) = (Arc::new(filter), Vec::new(), Some(before));
        while let Some(before) = position.filter(|_| found.len() < limit) {
            let (filter, wanted) = (filter.clone(), limit - found.len());
            let (page, next) =
                self.read(move |reader| reader.search(&filter, before, wanted)).await?;
            found.extend(page);
            position = next;
        }
        Ok(found)
    }
}

/// An event's state in a word. With several deliveries, the one that most needs attention decides.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Dead,
    Pending,
    Done,
    Skipped,
    Dismissed,
    Quarantined,
    Filtered,
    Unrouted,
}

impl Standing {
    pub fn of_delivery(delivery: &Delivery) -> Self {
        match delivery.state {
            State::Dead => Self::Dead,
            State::Pending(_) => Self::Pending,
            State::Done(_) => Self::Done,
            State::Skipped(_) => Self::Skipped,
            State::Dismissed => Self::Dismissed,
        }
    }

    pub fn of(event: &Event) -> Self {
        let worst = event.deliveries.iter().map(Self::of_delivery).min();
        worst.unwrap_or(match event.hold {
            Some(Hold::Quarantined(_)) => Self::Quarantined,
            Some(Hold::Filtered(_)) => Self::Filtered,
            None => Self::Unrouted,
        })
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    pub source: Option<String>,
    pub kind: Option<WildMatch>,
    pub handler: Option<String>,
    /// The handler's delivery's, if a handler is named.
    pub standing: Option<Standing>,
    /// A JSON pointer, and what its value must match. It takes reading the body.
    pub field: Option<(String, WildMatch)>,
}

impl Filter {
    pub(super) fn matches(&self, event: &Event) -> bool {
        let standing = match &self.handler {
            Some(handler) => event.delivery(handler).map(Standing::of_delivery),
            None => Some(Standing::of(event)),
        };
        standing.is_some_and(|standing| self.standing.is_none_or(|wanted| wanted == standing))
            && self.source.as_ref().is_none_or(|source| **source == *event.source)
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind))
    }
}
