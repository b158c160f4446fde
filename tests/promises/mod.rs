//! The promises in `docs/guarantees.md`, under crashes, outages and bad handlers.

mod actors;
mod bad_handlers;
mod contention;
mod crashes;
mod data_folder;
mod deployments;
mod disk;
mod floods;
mod merging;
pub mod oracle;
mod outages;
mod soak;
mod values;
