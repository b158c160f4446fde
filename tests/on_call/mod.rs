//! What an operator asks, through the CLI, the API and the dashboard.

mod access;
mod answers;
mod dashboard;
mod dead_letters;
mod listening;
mod search;
mod soak;
mod support;
