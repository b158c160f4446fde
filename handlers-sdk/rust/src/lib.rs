//! Write Hookmoor handlers in Rust.
//!
//! ```no_run
//! use hookmoor_sdk::{Event, Failure, Transaction, handler};
//!
//! #[derive(serde::Deserialize)]
//! struct Refund { order: String, cents: i64 }
//!
//! #[handler]
//! fn record_refund(event: Event<Refund>, tx: &Transaction) -> Result<(), Failure> {
//!     let Refund { order, cents } = event.payload;
//!     tx.execute("UPDATE orders SET refunded = refunded + $2 WHERE id = $1", (order, cents))?;
//!     Ok(())
//! }
//! ```
//!
//! The engine owns the transaction: writes last only if the handler returns `Ok`, and then exactly
//! once. A handler may run more than once for an event, so keep nothing but caches between calls.

#![warn(missing_docs)]

mod decimal;
mod event;
#[doc(hidden)]
pub mod glue;
pub mod http;
pub mod log;
mod outcome;
mod system;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod transaction;
mod value;

pub use decimal::{Decimal, NotDecimal};
pub use event::{Event, Payload, Raw, settings};
pub use hookmoor_sdk_macros::handler;
pub use outcome::{Failure, Outcome};
pub use system::{now, random};
pub use transaction::{Row, SqlError, Transaction, Upsert};
pub use value::{FromValue, Json, Params, ToValue, Value, unix_time};

#[cfg(target_arch = "wasm32")]
use bindings::hookmoor::handler as host;
#[cfg(not(target_arch = "wasm32"))]
use testing::host;

#[doc(hidden)]
#[allow(unsafe_code, missing_docs, clippy::pedantic)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "webhook",
        pub_export_macro: true,
        additional_derives: [PartialEq],
        default_bindings_module: "::hookmoor_sdk::bindings",
    });
}
