//! Providers: proves who sent a request, and finds the events in it.
//!
//! Everything here is pure, and time is an argument. A [`Provider`] is data, whether it is a
//! preset or comes from the config; an [`Endpoint`] joins one to a source's secrets and options.
//! An authentic request yields at least one event, even when its body cannot be parsed. No
//! secret appears in an error, a refusal or `Debug` output.

mod document;
mod endpoint;
mod events;
mod form;
mod gzip;
mod json;
mod keys;
mod odd;
mod options;
mod presets;
mod proof;
mod provider;
mod reply;
mod resolve;
mod scope;
mod sign;
mod signed;
mod template;
#[cfg(test)]
mod tests;
mod time;
mod urls;
mod verdict;
mod verify;

pub use endpoint::Endpoint;
pub use events::UNKNOWN_KIND;
pub use json::text_at;
pub use odd::certificate::Certificate;
pub use options::{GzipSigned, Key, Options, SetupError, Tolerance};
pub use presets::{preset, preset_names};
pub use provider::Provider;
pub use sign::{Draft, SignError};
pub use signed::Signed;
pub use template::Template;
pub use verdict::{Answer, Authentic, Found, JsonAt, Refusal, Request, Verdict};
