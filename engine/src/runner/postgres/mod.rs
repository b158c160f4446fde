//! Handlers' SQL, and the ledger that makes it take effect once.
//!
//! Nothing here relies on a session: every statement with parameters runs inside a transaction, and
//! settings and locks end with it, so a pooler in transaction mode changes nothing but speed.

mod capture;
mod connection;
mod database;
mod fault;
mod ledger;
mod lexer;
mod merge;
mod rows;
mod session;
mod statement;
mod transaction;
mod tunnel;
mod upsert;
mod url;
mod value;

pub use capture::{Action, Capture, Cell, Change, Guard};
pub use connection::Connection;
pub use database::Database;
pub use fault::{Class, Fault};
pub use ledger::{BEYOND_HORIZON, CREATE_SCHEMA, Entry, is_beyond_horizon};
pub use transaction::{Claim, Terms, Transaction};
pub use upsert::Row;
