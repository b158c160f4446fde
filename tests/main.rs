//! Black-box tests: the real binary, real WASM, real sockets and real Postgres.
//!
//! They are one program because each takes long to link. Run them with `scripts/test`.

mod harness;
mod main_path;
mod promises;
mod providers;
