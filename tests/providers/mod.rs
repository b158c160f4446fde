//! Intake: every provider as it really sends, and all that an operator can set on a source.

mod access;
mod batches;
mod bodies;
mod certificates;
mod check;
mod credentials;
mod filters;
mod https;
mod identity;
mod mock;
mod paths;
mod rotation;
mod samples;
mod schemas;
mod signatures;
mod signers;
mod speed;
mod support;
mod vectors;
