//! Sweeps, alerts and traces.
