//! Logs, metrics and traces.

mod catalogue;
mod logs;
mod otlp;
mod pulse;
mod series;
mod traces;

pub use catalogue::describe_metrics;
pub use logs::{log_for_command, log_for_dev, log_for_engine};
pub use otlp::Exporter;
pub use pulse::Tally;
pub use series::{Processed, Series};
pub use traces::{Role, Step};
#[cfg(test)]
pub use {catalogue::METRICS, series::MOST_TYPES};
