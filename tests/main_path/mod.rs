//! A signed webhook becomes a row, and the commands around that.

mod builtins;
mod commands;
mod delivery;
mod hot_swap;
mod intake;
mod telemetry;
