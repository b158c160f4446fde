//! How a handler ends.

use std::time::Duration;

/// How a handler succeeds. Returning `Ok(())` means [`Outcome::Done`].
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The writes commit.
    Done,
    /// The event needs nothing, for this reason. No write commits.
    Skip(String),
}

impl Outcome {
    /// Ends the delivery as skipped.
    pub fn skip(reason: impl Into<String>) -> Self {
        Self::Skip(reason.into())
    }
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::Done
    }
}

/// How a handler fails. No write commits. `?` turns any error into a retry.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub(crate) reason: String,
    pub(crate) permanent: bool,
    pub(crate) after_seconds: Option<u32>,
}

impl Failure {
    /// Tries again on the handler's retry schedule.
    pub fn retry(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), permanent: false, after_seconds: None }
    }

    /// Tries again after `delay`, rounded up to a second. It spends an attempt like any retry.
    pub fn retry_after(delay: Duration, reason: impl Into<String>) -> Self {
        let seconds = u32::try_from(delay.as_millis().div_ceil(1000)).unwrap_or(u32::MAX);
        Self { after_seconds: Some(seconds), ..Self::retry(reason) }
    }

    /// Goes to the dead letters at once.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::retry(reason) }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::retry(error.to_string())
    }
}
