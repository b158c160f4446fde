//! Logs and metrics.

mod logs;
mod pulse;
mod series;

pub use logs::{log_for_command, log_for_dev, log_for_engine};
pub use pulse::Tally;
pub use series::{Processed, Series};
