//! Lines for the engine's log. Each gets the event's id.

use std::fmt::Display;

use crate::bindings::hookmoor::handler::context::Level;
use crate::host::context::log;

/// Logs a line that is hidden unless the engine runs with `RUST_LOG=hookmoor=debug`.
pub fn debug(message: impl Display) {
    log(Level::Debug, &message.to_string());
}

/// Logs a line.
pub fn info(message: impl Display) {
    log(Level::Info, &message.to_string());
}

/// Logs a warning.
pub fn warn(message: impl Display) {
    log(Level::Warn, &message.to_string());
}

/// Logs an error. It does not fail the event.
pub fn error(message: impl Display) {
    log(Level::Error, &message.to_string());
}
