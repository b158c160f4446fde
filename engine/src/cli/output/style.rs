//! The few styles that commands use.

use anstyle::{AnsiColor, Style};

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
const UNFINISHED: Style = AnsiColor::Yellow.on_default();

/// The style of a cell, given its column's heading or its row's label.
pub fn of_cell(label: &str, cell: &str) -> Style {
    if !["answer", "result", "state"].iter().any(|it| it.eq_ignore_ascii_case(label)) {
        return Style::new();
    }
    match cell.split([' ', ':']).next().unwrap_or_default() {
        "applied" | "done" | "ok" | "running" => GOOD,
        "paused" | "pending" | "quarantined" | "waiting" => UNFINISHED,
        "dead" | "FAILED" => BAD,
        _ => Style::new(),
    }
}
