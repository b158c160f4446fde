//! The readings that both the metrics and the alerts are made from, so that the two agree.

use crate::data_dir::Space;
use crate::event::{Moment, Name};
use crate::sweep;

#[derive(Default)]
pub struct Vitals {
    /// False while the inbox cannot be read, when the lists may lack entries.
    pub whole: bool,
    pub space: Option<Space>,
    pub sources: Vec<SourceVitals>,
    pub handlers: Vec<HandlerVitals>,
    pub sweeps: Vec<sweep::Status>,
}

pub struct SourceVitals {
    pub name: Name,
    /// Accepted and refused, since the engine started.
    pub requests: [u64; 2],
    pub silent_since: Moment,
    pub max_silence: Option<std::time::Duration>,
}

pub struct HandlerVitals {
    pub name: Name,
    pub pending: u64,
    pub oldest: Option<Moment>,
    pub dead: u64,
}
