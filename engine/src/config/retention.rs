//! A source's `retention`: how long its bodies are kept.

#[derive(Debug, Clone, Copy, Default, serde::Deserialize)]
pub struct Retention;
