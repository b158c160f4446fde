//! Keeping watch: sweeps, alerts, metrics and traces.

mod alerts;
mod github;
mod queries;
mod stripe;
mod traces;

use crate::harness::Asked;

/// A parameter of a request's query.
fn parameter(asked: &Asked, name: &str) -> Option<String> {
    let query = asked.target.split_once('?')?.1;
    form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1.into())
}
