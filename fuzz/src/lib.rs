//! The engine's parsers, under the names that they know each other by.

#[path = "../../engine/src/event/mod.rs"]
pub mod event;
#[path = "../../engine/src/runner/postgres/lexer.rs"]
pub mod lexer;
#[path = "../../engine/src/list.rs"]
pub mod list;
#[path = "../../engine/src/providers/mod.rs"]
pub mod providers;
#[path = "../../engine/src/text.rs"]
pub mod text;
