//! The log line, the metrics and the span for a delivery that has moved on.

use std::time::Duration;

use crate::event::{Delivery, Job, Outcome, Pending, State, Turn};
use crate::telemetry::{Processed, Role, Series, Step};

/// Dead deliveries are left to `DeadLetter`.
pub fn announce(series: &Series, job: &Job, next: &Delivery, took: Duration) {
    let (event_id, source, handler) = (job.event.id.as_str(), &*job.event.source, &*next.handler);
    let attempt =
        next.attempts.last().filter(|attempt| attempt.number == job.delivery.next_attempt());
    let Some(attempt) = attempt else {
        if let State::Pending(Pending { blocked_by, interrupted_by, .. }) = &next.state {
            if blocked_by.is_some() && blocked_by.as_deref() != blocker(&job.delivery) {
                tracing::warn!(
                    event_id,
                    source,
                    handler,
                    reason = blocked_by,
                    "waiting for a migration or a grant"
                );
            } else if interrupted_by.is_some() {
                tracing::info!(
                    event_id,
                    source,
                    handler,
                    reason = interrupted_by,
                    "interrupted, with no attempt spent"
                );
            }
        }
        return;
    };

    let (number, reason) =
        (attempt.number, Some(attempt.detail.as_str()).filter(|detail| !detail.is_empty()));
    let status = match (&next.state, attempt.outcome) {
        (State::Dead, _) => Processed::DeadLettered,
        (State::Pending(pending), _) => {
            let retry_at =
                if let Turn::At(due) = pending.turn { Some(due.to_string()) } else { None };
            tracing::warn!(
                event_id,
                source,
                handler,
                kind = job.event.kind,
                attempt = number,
                reason,
                retry_at,
                "failed, and will be retried"
            );
            Processed::Retry
        }
        (_, outcome) => {
            let what = match outcome {
                Outcome::Skipped => "skipped",
                Outcome::AlreadyApplied => "already applied",
                _ => "done",
            };
            tracing::info!(event_id, source, handler, kind = job.event.kind, reason, "{what}");
            Processed::Success
        }
    };
    series.processed(&job.event, &next.handler, status, took);
    series.traces.record(&job.event.source, job.event.key, || Step {
        id: job.event.id.clone(),
        kind: job.event.kind.clone(),
        took,
        outcome: match (status, attempt.outcome) {
            (Processed::DeadLettered, _) => "dead",
            (Processed::Retry, _) => "failed",
            (_, Outcome::Skipped) => "skipped",
            (_, Outcome::AlreadyApplied) => "already_applied",
            _ => "done",
        },
        role: Role::Attempt {
            handler: next.handler.clone(),
            number,
            version: attempt.version,
            failed: !matches!(status, Processed::Success),
        },
    });
}

pub fn blocker(delivery: &Delivery) -> Option<&str> {
    match &delivery.state {
        State::Pending(pending) => pending.blocked_by.as_deref(),
        _ => None,
    }
}
