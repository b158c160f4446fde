//! What a search asks of an event.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wildmatch::WildMatch;

use super::CauseId;
use crate::event::{Delivery, Event, Hold, Moment, Request, Seq, State};
use crate::providers::text_at;

/// An event's state in a word. With several deliveries, the one that most needs attention decides.
// The index stores it, so the variants keep their order.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Dead,
    #[serde(alias = "waiting")]
    #[value(alias = "waiting")]
    Pending,
    #[serde(alias = "applied")]
    #[value(alias = "applied")]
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

#[derive(Debug, Default, Clone)]
pub struct Filter {
    pub source: Option<String>,
    pub kind: Option<WildMatch>,
    pub handler: Option<String>,
    /// The handler's delivery's, if a handler is named.
    pub standing: Option<Standing>,
    /// Received then or later.
    pub since: Option<Moment>,
    /// Received before then.
    pub until: Option<Moment>,
    pub ordering_key: Option<String>,
    pub cause: Option<CauseId>,
    /// A JSON pointer, and what its value must match. It takes reading the body.
    pub field: Option<(String, WildMatch)>,
    /// Text in the body, which takes reading it too.
    pub text: Option<String>,
    /// The earliest event to look at.
    pub from: Seq,
}

impl Filter {
    /// All but what takes the body.
    pub fn matches(&self, event: &Event) -> bool {
        let mut deliveries = event.deliveries.iter();
        let in_state = match (&self.handler, self.cause) {
            (None, None) => self.standing.is_none_or(|wanted| wanted == Standing::of(event)),
            _ => deliveries.any(|delivery| self.matches_delivery(delivery)),
        };
        in_state
            && self.source.as_ref().is_none_or(|source| **source == *event.source)
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind))
            && self.overlaps(event.received_at, event.received_at)
            && (self.ordering_key.is_none() || self.ordering_key == event.ordering_key)
    }

    pub fn matches_delivery(&self, delivery: &Delivery) -> bool {
        self.handler.as_ref().is_none_or(|handler| **handler == *delivery.handler)
            && self.standing.is_none_or(|wanted| wanted == Standing::of_delivery(delivery))
            && (self.cause.is_none() || self.cause == CauseId::of(delivery))
    }

    pub(in crate::inbox) fn overlaps(&self, earliest: Moment, latest: Moment) -> bool {
        self.since.is_none_or(|since| latest >= since)
            && self.until.is_none_or(|until| earliest < until)
    }

    /// Whether it asks nothing of the event itself.
    pub(super) fn names_only_deliveries(&self) -> bool {
        let Self { source, kind, since, until, ordering_key, .. } = self;
        source.is_none()
            && kind.is_none()
            && since.or(*until).is_none()
            && ordering_key.is_none()
            && !self.reads_bodies()
    }

    pub fn reads_bodies(&self) -> bool {
        self.field.is_some() || self.text.is_some()
    }

    /// An event of a batch is judged by its own part of the body.
    pub(in crate::inbox) fn matches_body(&self, event: &Event, request: &Request) -> bool {
        let json = request.json(&event.content.json);
        let has_field = |(pointer, wanted): &(String, WildMatch)| {
            let value = json.as_deref().and_then(|json| text_at(json, pointer));
            value.is_some_and(|value| wanted.matches(&value))
        };
        let has_text = |text: &String| {
            let holds = |bytes: &[u8]| memmem::find(bytes, text.as_bytes()).is_some();
            match &json {
                Some(json) => {
                    holds(json.as_bytes()) || escaped_strings(json).any(|it| holds(it.as_bytes()))
                }
                None => holds(&request.body),
            }
        };
        self.field.as_ref().is_none_or(has_field) && self.text.as_ref().is_none_or(has_text)
    }
}

/// Those strings of a JSON text that have escapes, decoded.
fn escaped_strings(json: &str) -> impl Iterator<Item = String> {
    let mut rest = if json.contains('\\') { json } else { "" };
    std::iter::from_fn(move || {
        rest = &rest[rest.find('"')?..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        let quoted = values.next()?.ok()?.get();
        rest = &rest[quoted.len()..];
        Some(quoted)
    })
    .filter(|quoted| quoted.contains('\\'))
    .filter_map(|quoted| serde_json::from_str(quoted).ok())
}
