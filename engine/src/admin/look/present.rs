//! Stored events as the API shows them, with what each delivery is waiting for.

use super::redact::Redact;
use super::status::migration;
use crate::admin::api::{self, Access, Fate, Standing};
use crate::admin::{Admin, Result};
use crate::event::{Delivery, Event, Gone, Hold, Outcome, Pending, Seq, State, Turn};
use crate::inbox::CauseId;
use crate::text::clip;

const LONGEST_REASON: usize = 200;
const BEHIND: &str = "an earlier event with its ordering key";

impl Admin {
    pub(super) async fn present(
        &self,
        events: Vec<(Seq, Event)>,
        access: Access,
    ) -> Result<Vec<api::Event>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let records = self.inbox.handlers().await?;
        let delivery = |delivery: Delivery| {
            let paused = records.get(&delivery.handler).is_some_and(|record| record.paused);
            self.present_delivery(delivery, paused)
        };
        let event = |(seq, event): (Seq, Event)| api::Event {
            state: Standing::of(&event),
            answer: fate(&event),
            summary: String::new(),
            source: event.source,
            id: event.id,
            kind: event.kind,
            reason: event.hold.map(|(Hold::Filtered(reason) | Hold::Quarantined(reason))| reason),
            seq,
            received_at: event.received_at,
            ordering_key: event.ordering_key,
            swept: event.swept,
            gone_at: event.gone.map(|(Gone::Expired(at) | Gone::Erased(at))| at),
            request: event.content.request,
            duplicates: event.duplicates,
            last_duplicate_at: event.last_duplicate_at,
            clashes: (event.clashes.iter())
                .map(|clash| api::Clash {
                    received_at: clash.received_at,
                    request: clash.content.request,
                })
                .collect(),
            deliveries: event.deliveries.into_iter().map(delivery).collect(),
            headers: Vec::new(),
        };
        // Summed up only after redaction, so that the sentence cannot tell more than the fields.
        let events = events.into_iter().map(|found| event(found).seen_with(access));
        Ok(events.map(|event| api::Event { summary: summary(&event), ..event }).collect())
    }

    /// Also looks at what is ahead of each in its key's order, which is too slow for a list.
    pub(super) async fn present_fully(
        &self,
        mut events: Vec<(Seq, Event)>,
        access: Access,
    ) -> Result<Vec<api::Event>> {
        let config = self.config.load_full();
        for (seq, event) in &mut events {
            let Some(key) = &event.ordering_key else { continue };
            for Delivery { handler, state, .. } in &mut event.deliveries {
                let strict = config.handlers.get(handler).is_some_and(|it| it.strict_order);
                if let State::Pending(Pending { turn: turn @ Turn::Arrival, .. }) = state
                    && self.inbox.waits_for_key(handler.clone(), *seq, key.clone(), strict).await?
                {
                    *turn = Turn::Behind;
                }
            }
        }
        self.present(events, access).await
    }

    fn present_delivery(&self, delivery: Delivery, paused: bool) -> api::Delivery {
        let (mut waiting_for, mut next_attempt_at) = (Vec::new(), None);
        if let State::Pending(pending) = &delivery.state {
            waiting_for = self.holdups(&delivery.handler, paused);
            waiting_for.extend(pending.blocked_by.as_deref().map(migration));
            waiting_for.extend(
                pending.interrupted_by.iter().map(|cause| format!("another turn, after: {cause}")),
            );
            match pending.turn {
                Turn::At(due) => next_attempt_at = Some(due),
                Turn::Behind => waiting_for.push(BEHIND.to_owned()),
                Turn::Arrival | Turn::Unblocked => {}
            }
        }
        let (state, cause) = (Standing::of_delivery(&delivery), CauseId::of(&delivery));
        let attempts = delivery.attempts.into_iter().map(|attempt| api::Attempt {
            number: attempt.number,
            at: attempt.at,
            micros: attempt.micros,
            version: attempt.version.to_string(),
            outcome: attempt.outcome,
            detail: attempt.detail,
        });
        api::Delivery {
            handler: delivery.handler,
            state,
            cause: cause.map(|cause| cause.to_string()),
            next_attempt_at,
            waiting_for,
            attempts: attempts.collect(),
        }
    }
}

fn fate(event: &Event) -> Fate {
    match (event.gone, Standing::of(event)) {
        (Some(Gone::Erased(_)), _) => Fate::Erased,
        (Some(Gone::Expired(_)), _) => Fate::Expired,
        (None, Standing::Dead) => Fate::Dead,
        (None, Standing::Pending) => Fate::Waiting,
        (None, Standing::Done) => Fate::Applied,
        (None, Standing::Skipped) => Fate::Skipped,
        (None, Standing::Dismissed) => Fate::Dismissed,
        (None, Standing::Quarantined) => Fate::Quarantined,
        (None, Standing::Filtered) => Fate::Filtered,
        (None, Standing::Unrouted) => Fate::Unrouted,
    }
}

fn summary(event: &api::Event) -> String {
    let story = match &event.reason {
        Some(reason) if event.deliveries.is_empty() => reason.clone(),
        None if event.deliveries.is_empty() => "no handler wanted this type when it arrived".into(),
        _ => event.deliveries.iter().map(clause).collect::<Vec<_>>().join("; "),
    };
    match (event.answer, event.gone_at) {
        (Fate::Erased, Some(at)) => format!("its body was erased at {at}; {story}"),
        (_, Some(at)) => format!("its body expired at {at}; {story}"),
        (_, None) => story,
    }
}

fn clause(delivery: &api::Delivery) -> String {
    let (handler, last) = (&delivery.handler, delivery.attempts.last());
    let said = last.and_then(|last| last.detail.lines().next()).unwrap_or_default();
    let because =
        if said.is_empty() { String::new() } else { format!(": {}", clip(said, LONGEST_REASON)) };
    match (delivery.state, last) {
        (Standing::Done, Some(last)) if last.outcome == Outcome::Done => {
            format!("`{handler}` applied it at {}", last.at)
        }
        (Standing::Done, _) => format!("`{handler}` had already applied it"),
        (Standing::Skipped, _) => format!("`{handler}` skipped it{because}"),
        (Standing::Dismissed, _) => format!("its delivery to `{handler}` was dismissed{because}"),
        (Standing::Dead, Some(last)) => {
            format!("`{handler}` gave up at attempt {}{because}", last.number)
        }
        (Standing::Dead, None) => format!("`{handler}` never ran it"),
        _ => match (&delivery.waiting_for[..], delivery.next_attempt_at) {
            ([], Some(due)) => format!("`{handler}` tries it next at {due}{because}"),
            ([], None) => format!("`{handler}` is running it, or has it queued"),
            (causes, _) => format!("`{handler}` is waiting for {}", causes.join(", and for ")),
        },
    }
}
