//! An integrity check under way, and what it has found. Each inbox has its own steps.

use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::queues::Place;
use crate::event::{Content, Event, Request, Seq};

const MOST_LISTED: usize = 100;

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Findings {
    /// How many events were checked.
    pub events: u64,
    pub problems: u64,
    /// The first hundred problems.
    pub listed: Vec<String>,
}

impl Findings {
    pub(super) const UNKEYED: &str = "a resend would not be seen as a duplicate";
    pub(super) const UNQUEUED: &str = "it is missing from a queue";

    pub(super) fn compare(&mut self, event: &Event, content: &Content, request: Option<&Request>) {
        match request.map(|request| request.checksum(&content.json)) {
            None => self.blame(event, "its request is missing or cannot be read"),
            Some(sum) if sum != content.checksum => {
                self.blame(event, "its body is not the one that arrived");
            }
            Some(_) => {}
        }
    }

    pub(super) fn blame(&mut self, event: &Event, what: &str) {
        self.add(format!("{} of {}: {what}", event.id, event.source));
    }

    pub fn add(&mut self, problem: String) {
        self.problems += 1;
        if self.listed.len() < MOST_LISTED {
            self.listed.push(problem);
        }
    }
}

/// Where a check goes on from.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Events(Seq),
    Keys(Bound<Key>),
    Queues(Bound<Place>),
    Counts,
}

pub struct Check {
    pub(super) stage: Stage,
    pub findings: Findings,
    /// Events and keys.
    pub done: u64,
    pub total: u64,
}

impl Check {
    pub fn new() -> Self {
        Self { stage: Stage::Events(0), findings: Findings::default(), done: 0, total: 0 }
    }
}
