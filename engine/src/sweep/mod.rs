//! Sweeps: asking providers for the events that never arrived.

#[derive(Default)]
pub struct Sweeper;
