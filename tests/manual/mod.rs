//! What the manual tells a new user, tried on the real binary. `engine/src/manual` checks the rest.

mod getting_started;
mod terminal;
