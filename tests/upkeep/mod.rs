//! Retention, erasure, backup, compaction, export and import.

mod copies;
mod erasure;
mod ledger;
mod retention;
mod soak;
pub mod support;
mod transfer;
