//! What read-only access does not see: all that comes from a body or a header, and all error text,
//! which may quote either. An event's id and type stay, since they are how it is known.

use crate::admin::api::{Access, Cause, Event, Rejection, Status};

const HIDDEN: &str = "(hidden)";

pub trait Redact: Sized {
    fn redact(&mut self);

    fn seen_with(mut self, access: Access) -> Self {
        if access == Access::ReadOnly {
            self.redact();
        }
        self
    }
}

impl Redact for Event {
    fn redact(&mut self) {
        self.reason.redact();
        self.ordering_key.redact();
        self.headers.clear();
        for delivery in &mut self.deliveries {
            delivery.waiting_for.iter_mut().for_each(keep_gist);
            for attempt in &mut delivery.attempts {
                attempt.detail.redact();
            }
        }
    }
}

impl Redact for Cause {
    fn redact(&mut self) {
        self.reason.redact();
    }
}

impl Redact for Rejection {
    fn redact(&mut self) {
        self.detail.redact();
        self.path.redact();
    }
}

impl Redact for Status {
    fn redact(&mut self) {
        for database in &mut self.databases {
            database.reason.redact();
        }
        for sweep in self.sweeps.iter_mut().filter_map(|sweep| sweep.last.as_mut()) {
            sweep.problem.redact();
        }
        for node in &mut self.nodes {
            node.config.redact();
        }
        // A weak secret could be guessed from its hash.
        for secret in self.sources.iter_mut().flat_map(|source| &mut source.secrets) {
            secret.fingerprint.redact();
        }
        for handler in &mut self.handlers {
            handler.waiting_for.iter_mut().for_each(keep_gist);
            handler.refused.redact();
        }
    }
}

impl Redact for String {
    fn redact(&mut self) {
        if !self.is_empty() {
            HIDDEN.clone_into(self);
        }
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self) {
        self.iter_mut().for_each(T::redact);
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self) {
        self.iter_mut().for_each(T::redact);
    }
}

/// A holdup is our own words, and after a colon someone else's.
fn keep_gist(holdup: &mut String) {
    if let Some(colon) = holdup.find(':') {
        holdup.replace_range(colon.., &format!(": {HIDDEN}"));
    }
}
