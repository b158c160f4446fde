//! What commands print. Senders choose much of it, so every cell is escaped for the terminal.
//!
//! Styled text goes through anstream, which drops the styles in a pipe and under `NO_COLOR`.

pub mod style;
mod table;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use anstyle::Style;
use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub use table::{Table, table};

use crate::event::Moment;
use crate::text::printable;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub yes: bool,
}

impl Output {
    /// Prints `value` under `--json`, and `line` otherwise.
    pub fn say(self, value: &impl Serialize, line: impl Display) -> anyhow::Result<()> {
        self.say_in(Style::new(), value, line)
    }

    pub fn say_in(
        self,
        style: Style,
        value: &impl Serialize,
        line: impl Display,
    ) -> anyhow::Result<()> {
        if self.json {
            return json_lines([value]);
        }
        Ok(writeln!(anstream::stdout(), "{style}{}{style:#}", printable(&line.to_string()))?)
    }

    /// As `note`, for a line that others come under.
    pub fn heading(self, line: impl Display) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { self.say_in(style::HEADING, &(), line) }
    }

    /// Prints a line for people, and nothing under `--json`.
    pub fn note(self, line: impl Display) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { self.say(&(), line) }
    }

    /// Prints each item as JSON or as a row, or `if_none` if there is none.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        head: [&str; N],
        row: impl Fn(&T) -> [String; N],
        if_none: &str,
    ) -> anyhow::Result<()> {
        match items {
            _ if self.json => json_lines(items),
            [] => self.note(if_none),
            _ => Table::new(&head).print(items.iter().map(row)),
        }
    }

    /// A bar for long work, which only a person at a terminal sees.
    pub fn progress(self, doing: &str, total: u64) -> ProgressBar {
        if self.json {
            return ProgressBar::hidden();
        }
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
        (ProgressBar::new(total).with_style(style.expect("the template is valid")))
            .with_message(doing.to_owned())
            .with_finish(ProgressFinish::AndClear)
    }

    /// Only a person at a terminal is asked.
    pub fn would_ask(self) -> bool {
        !self.yes && io::stdin().is_terminal()
    }

    pub fn confirm(self, question: impl Display) -> anyhow::Result<()> {
        if !self.would_ask() {
            return Ok(());
        }
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(answer.trim_start().starts_with(['y', 'Y']), "nothing was done");
        Ok(())
    }
}

pub fn json_lines(items: impl IntoIterator<Item = impl Serialize>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for item in items {
        writeln!(out, "{}", serde_json::to_string(&item)?)?;
    }
    Ok(out.flush()?)
}

pub fn report(error: &anyhow::Error) {
    let message = format!("{error:#}");
    let message = message.lines().map(printable).collect::<Vec<_>>().join("\n");
    let style = style::BAD.bold();
    // There is nowhere left to say that this failed.
    let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {message}");
}

/// An enum's variant as the API spells it.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

pub fn ago(moment: Moment) -> String {
    let seconds = Moment::now().since(moment).as_secs();
    let unit = if seconds < 3_600 { 1 } else { 60 };
    format!("{} ago", humantime::format_duration(Duration::from_secs(seconds - seconds % unit)))
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
