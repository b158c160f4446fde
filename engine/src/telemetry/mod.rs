//! Logs and metrics.

mod logs;
mod series;

pub use logs::{log_for_command, log_for_dev, log_for_engine};
pub use series::{Processed, Series};
