//! What the engine remembers of its own running.

#[derive(Default)]
pub struct Watch {}
