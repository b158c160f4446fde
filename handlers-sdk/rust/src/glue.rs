//! What `#[handler]` expands to: from the WIT types to the SDK's, and back.

use std::sync::Once;

use crate::bindings::exports::hookmoor::handler::handler::Retry;
pub use crate::bindings::exports::hookmoor::handler::handler::{Event, Guest, Outcome};
use crate::system::finish_lines;
pub use crate::system::print;
use crate::{Failure, Payload, Raw, Transaction};

pub fn check(check: impl FnOnce() -> Result<(), Failure>) -> Result<(), String> {
    log_panics();
    check().map_err(|failure| failure.reason)
}

pub fn handle<P: Payload, O: Into<crate::Outcome>>(
    event: Event,
    handler: impl FnOnce(crate::Event<P>, &Transaction) -> Result<O, Failure>,
) -> Outcome {
    log_panics();
    match run(event, handler) {
        Ok(crate::Outcome::Done) => Outcome::Done,
        Ok(crate::Outcome::Skip(reason)) => Outcome::Skip(reason),
        Err(failure) if failure.permanent => Outcome::Reject(failure.reason),
        Err(Failure { reason, after_seconds, .. }) => {
            Outcome::Retry(Retry { reason, after_seconds })
        }
    }
}

pub(crate) fn run<P: Payload, O: Into<crate::Outcome>>(
    Event { source, id, kind, json }: Event,
    handler: impl FnOnce(crate::Event<P>, &Transaction) -> Result<O, Failure>,
) -> Result<crate::Outcome, Failure> {
    let payload = P::from_raw(Raw(json))?;
    let result = handler(crate::Event { source, id, kind, payload }, &Transaction(()));
    finish_lines();
    result.map(Into::into)
}

/// A panic is a bare trap in WASM. The engine quotes the last error logged before one.
fn log_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let message = panic.payload_as_str().unwrap_or("with no message");
            let place = panic.location().map(|place| format!("\n  at {place}"));
            crate::log::error(format_args!("panicked: {message}{}", place.unwrap_or_default()));
        }));
    });
}
