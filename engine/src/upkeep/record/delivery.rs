//! A delivery in an export.

use serde::{Deserialize, Serialize};

use super::from_hex;
use crate::event::{self, Moment, Name, Outcome, Pending, Turn, Version};

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub handler: Name,
    state: State,
    /// When a retry is due.
    due: Option<Moment>,
    generation: u32,
    failures: u32,
    attempts: Vec<Attempt>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Pending,
    Done,
    Skipped,
    Dead,
    Dismissed,
}

#[derive(Serialize, Deserialize)]
struct Attempt {
    number: u32,
    at: Moment,
    micros: u64,
    version: String,
    outcome: Outcome,
    detail: String,
}

impl Delivery {
    pub fn of(delivery: event::Delivery) -> Self {
        let (state, due) = match delivery.state {
            event::State::Pending(Pending { turn: Turn::At(due), .. }) => {
                (State::Pending, Some(due))
            }
            event::State::Pending(_) => (State::Pending, None),
            event::State::Done(_) => (State::Done, None),
            event::State::Skipped(_) => (State::Skipped, None),
            event::State::Dead => (State::Dead, None),
            event::State::Dismissed => (State::Dismissed, None),
        };
        let attempt = |event::Attempt { number, at, micros, version, outcome, detail }| Attempt {
            number,
            at,
            micros,
            version: version.to_string(),
            outcome,
            detail,
        };
        let event::Delivery { handler, generation, failures, attempts, .. } = delivery;
        let attempts = attempts.into_iter().map(attempt).collect();
        Self { handler, state, due, generation, failures, attempts }
    }

    /// It has no mark, since commits are counted for the inbox that made them.
    pub fn into_stored(self) -> anyhow::Result<event::Delivery> {
        let Self { handler, state, due, generation, failures, attempts } = self;
        let state = match state {
            State::Pending => {
                event::State::Pending(Pending::on(due.map_or(Turn::Arrival, Turn::At)))
            }
            State::Done => event::State::Done(None),
            State::Skipped => event::State::Skipped(None),
            State::Dead => event::State::Dead,
            State::Dismissed => event::State::Dismissed,
        };
        let attempt = |Attempt { number, at, micros, version, outcome, detail }| {
            let version = Version(from_hex("version", &version)?);
            Ok(event::Attempt { number, at, micros, version, outcome, detail })
        };
        let attempts = attempts.into_iter().map(attempt).collect::<anyhow::Result<_>>()?;
        Ok(event::Delivery { handler, generation, state, failures, attempts })
    }
}
