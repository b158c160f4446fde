//! Black-box tests: the real binary, real WASM, real sockets and real Postgres.
//!
//! They are one program because each takes long to link. Run them with `scripts/test`.

mod cluster;
mod flow;
mod harness;
mod languages;
mod main_path;
mod manual;
mod on_call;
mod promises;
mod providers;
mod trials;
mod upkeep;
mod watch;
