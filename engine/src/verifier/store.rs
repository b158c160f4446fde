//! Hands arrivals to the inbox, and then logs, counts and traces what became of their events.

use std::time::Instant;

use super::{Parts, unavailable};
use crate::event::{DedupKey, Event, Hold, Name};
use crate::inbox::{self, Admission, Arrival};
use crate::providers::Refusal;
use crate::telemetry::{Role, Series, Step};

/// Each arrival comes with when its request began. The future resolves once they are synced, and
/// `admitted` is told what became of each event.
pub fn store<F: FnOnce(Vec<Admission>) + Send + 'static>(
    parts: &Parts,
    arrivals: Vec<(Arrival, Instant)>,
    admitted: F,
) -> Result<impl Future<Output = inbox::Result<()>> + use<F>, Refusal> {
    let bytes = arrivals.iter().map(|(arrival, _)| arrival.request.0.len() as u64).sum();
    if parts.config.load().space().is_ok_and(|space| !space.fits(bytes)) {
        let detail =
            "the data folder's disk is down to its reserve; free some space, and intake resumes";
        return Err(unavailable("disk_full", detail.to_owned()));
    }
    let notes: Vec<Note> = (arrivals.iter())
        .flat_map(|(arrival, began)| arrival.events.iter().map(|event| Note::of(event, *began)))
        .collect();
    let series = parts.series.clone();
    let announce = move |admissions: Vec<Vec<Admission>>| {
        let admissions = admissions.concat();
        for (note, &admission) in notes.iter().zip(&admissions) {
            note.announce(admission, &series);
            if admission != Admission::Erased {
                note.trace(admission, &series);
            }
        }
        admitted(admissions);
    };
    let arrivals = arrivals.into_iter().map(|(arrival, _)| arrival).collect();
    Ok(parts.inbox.accept(arrivals, Box::new(announce)))
}

/// What to log and count about an event, once the inbox has taken it.
struct Note {
    source: Name,
    id: String,
    kind: String,
    routed: bool,
    hold: Option<Hold>,
    key: DedupKey,
    swept: bool,
    began: Instant,
}

impl Note {
    fn of(event: &Event, began: Instant) -> Self {
        let Event { source, id, kind, deliveries, hold, .. } = event;
        Self {
            source: source.clone(),
            id: id.clone(),
            kind: kind.clone(),
            routed: !deliveries.is_empty(),
            hold: hold.clone(),
            key: event.key,
            swept: event.swept,
            began,
        }
    }

    fn trace(&self, admission: Admission, series: &Series) {
        series.traces.record(&self.source, self.key, || Step {
            id: self.id.clone(),
            kind: self.kind.clone(),
            took: self.began.elapsed(),
            outcome: match (admission, &self.hold) {
                (Admission::Duplicate | Admission::Clash, _) => "duplicate",
                (_, Some(Hold::Quarantined(_))) => "quarantined",
                (_, Some(Hold::Filtered(_))) => "filtered",
                _ if self.routed => "stored",
                _ => "unrouted",
            },
            role: Role::Arrival { root: admission == Admission::New, swept: self.swept },
        });
    }

    fn announce(&self, admission: Admission, series: &Series) {
        let (event_id, source, event_type) = (self.id.as_str(), &*self.source, self.kind.as_str());
        if admission == Admission::New {
            series.received(&self.source, event_type);
        } else {
            metrics::counter!("webhooks_duplicate_total", "source" => source.to_owned())
                .increment(1);
        }
        match (admission, &self.hold) {
            (Admission::Erased, _) => tracing::info!(source, "a duplicate of an erased event"),
            (Admission::Duplicate, _) => tracing::info!(event_id, source, "a duplicate"),
            (Admission::Clash, _) => tracing::warn!(
                event_id,
                source,
                "a duplicate whose content differs; the first copy stands"
            ),
            (_, Some(Hold::Quarantined(reason))) => {
                tracing::warn!(event_id, source, event_type, reason, "quarantined");
            }
            (_, Some(Hold::Filtered(reason))) => {
                tracing::info!(event_id, source, event_type, reason, "filtered");
            }
            _ if self.routed => tracing::debug!(event_id, source, event_type, "stored"),
            _ => tracing::info!(event_id, source, event_type, "unrouted"),
        }
    }
}
