//! How long each part of an event is kept.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Retention};
use crate::event::{Event, Moment, Name};
use crate::inbox::Lifetimes;

/// Longer than providers go on resending, or let events be fetched.
const SHORTEST_RECORD: Duration = Duration::from_hours(35 * 24);

/// Each source's retention. One that has left the config keeps the last that it had.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy(BTreeMap<Name, Retention>);

impl Policy {
    pub fn updated(&self, config: &Config) -> Self {
        let mut sources = self.0.clone();
        sources.extend(config.sources.iter().map(|(name, it)| (name.clone(), it.retention)));
        Self(sources)
    }

    pub fn sources(self) -> Vec<Name> {
        self.0.into_keys().collect()
    }

    pub fn shortest(&self) -> Duration {
        let spans = self.0.values().filter_map(|retention| retention.0);
        spans.min().unwrap_or(Duration::MAX)
    }

    /// When to look at an event again, given that all that is due by `now` has been done.
    pub fn next_look(&self, event: &Event, now: Moment) -> Option<Moment> {
        let kept_for = self.kept_for(event).filter(|_| !event.is_erased())?;
        let due = self.due(event).unwrap_or(event.received_at + kept_for);
        // It has been spared, and nothing tells us when that ends.
        Some(if due > now { due } else { now + patience(kept_for, Duration::from_hours(1)) })
    }

    /// When its next part is to go.
    pub fn due(&self, event: &Event) -> Option<Moment> {
        self.of_body(event).or_else(|| self.of_record(event))
    }

    fn kept_for(&self, event: &Event) -> Option<Duration> {
        self.0.get(&event.source).copied().unwrap_or_default().0
    }
}

/// How late something that is kept for so long may go.
pub fn patience(kept_for: Duration, most: Duration) -> Duration {
    (kept_for / 10).clamp(Duration::from_millis(250), most)
}

impl Lifetimes for Policy {
    fn of_body(&self, event: &Event) -> Option<Moment> {
        let is_spared = event.gone.is_some() || event.is_unfinished();
        self.kept_for(event).filter(|_| !is_spared).map(|span| event.received_at + span)
    }

    /// An erased event's record stays, so that no resend can ever bring it back.
    fn of_record(&self, event: &Event) -> Option<Moment> {
        if event.gone.is_none() || event.is_erased() || event.is_unfinished() {
            return None;
        }
        let attempts = event.deliveries.iter().filter_map(|it| Some(it.attempts.last()?.at));
        let last_news = attempts.chain(event.last_duplicate_at).fold(event.received_at, Ord::max);
        Some((event.received_at + self.kept_for(event)?).max(last_news + SHORTEST_RECORD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Gone, Hold, State};

    fn day(number: u64) -> Moment {
        Moment::default() + Duration::from_hours(24 * number)
    }

    fn event(state: State) -> Event {
        let mut event = Event { received_at: day(0), ..Event::sample("evt_1", &["h"]) };
        event.deliveries[0].state = state;
        event
    }

    #[test]
    fn unfinished_work_and_erased_records_are_never_due() {
        let quarantined =
            Event { hold: Some(Hold::Quarantined("no".into())), ..Event::sample("evt_1", &[]) };
        let erased = Event { gone: Some(Gone::Erased(day(0))), ..event(State::Dismissed) };
        for event in [Event::sample("evt_1", &["h"]), event(State::Dead), quarantined, erased] {
            assert_eq!(Policy::default().due(&event), None);
        }
        assert_eq!(Policy::default().due(&event(State::Dismissed)), Some(day(30)));
    }

    #[test]
    fn a_record_outlives_its_body_and_its_last_duplicate_by_the_dedup_window() {
        let mut event = Event { gone: Some(Gone::Expired(day(30))), ..event(State::Done(None)) };
        assert_eq!(Policy::default().due(&event), Some(day(35)));
        event.last_duplicate_at = Some(day(20));
        assert_eq!(Policy::default().due(&event), Some(day(55)));
        let long = Policy([("shop".into(), Retention(Some(day(400).since(day(0)))))].into());
        assert_eq!(long.due(&event), Some(day(400)));
    }
}
