//! Hookmoor receives webhooks, proves who sent them, stores them before it answers, and runs each
//! through WASM handlers whose Postgres writes take effect exactly once.
//!
//! An event goes one way, through a module for each stage:
//!
//! ```text
//! ingress → verifier → inbox → scheduler → runner → Postgres
//!                                  └→ dead_letter
//! ```
//!
//! `docs/architecture.md` has the reasons. The library is there for the binary: its interface is the
//! command line and the admin API, and it exports only [`main`].

#![warn(missing_docs)]
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

// The binary's allocator.
use mimalloc as _;

mod admin;
mod alerts;
mod builtin;
mod cli;
mod config;
mod data_dir;
mod dead_letter;
mod deploy;
mod event;
mod faults;
mod http_client;
mod inbox;
mod ingress;
mod list;
#[cfg(test)]
mod manual;
mod nodes;
mod private_postgres;
mod providers;
mod rejections;
mod replay;
mod roster;
mod runner;
mod scheduler;
mod server;
mod supervisor;
mod sweep;
mod telemetry;
mod text;
mod toolchain;
mod trial;
mod upkeep;
mod verifier;

pub use cli::main;
// For the black-box tests.
#[cfg(feature = "faults")]
pub use private_postgres::PrivatePostgres;
