//! `dev`'s log: a line for each thing that happens, for a person to follow.
//!
//! ```text
//! 14:02:11 evt_1 refunds │ got refund.created
//! 14:02:11 evt_1 refunds refund.created: done
//! ```

use std::fmt::{self, Debug};

use anstyle::{AnsiColor, Style};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::text::printable;

const PLAIN: Style = Style::new();
const DIM: Style = PLAIN.dimmed();

pub struct Story;

impl<S, N> FormatEvent<S, N> for Story
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let message = fields.take("message").unwrap_or_default();
        let (message, advice) = message.split_once("; ").unwrap_or((&message, ""));
        let colour = match *event.metadata().level() {
            Level::ERROR => AnsiColor::Red.on_default(),
            Level::WARN => AnsiColor::Yellow.on_default(),
            _ if message == "done" => AnsiColor::Green.on_default(),
            _ => PLAIN,
        };

        paint(&mut out, DIM, &jiff::Timestamp::now().strftime("%H:%M:%S").to_string())?;
        if fields.0.iter().any(|(name, _)| *name == "handler") {
            // A handler has one source, so it says nothing new.
            fields.take("source");
        }
        for (name, style) in [("event_id", PLAIN.bold()), ("handler", PLAIN), ("folder", PLAIN)] {
            fields.take(name).map_or(Ok(()), |text| paint(&mut out, style, &format!(" {text}")))?;
        }
        let story = if let Some(line) = fields.take("line") {
            format!(" │ {line}")
        } else {
            let kind = fields.take("kind").map(|kind| format!(" {kind}:")).unwrap_or_default();
            let reason = fields.take("reason").map(|reason| format!(": {reason}"));
            format!("{kind} {message}{}", reason.unwrap_or_default())
        };
        let mut lines = story.lines();
        paint(&mut out, colour, lines.next().unwrap_or_default())?;
        for (name, value) in &fields.0 {
            paint(&mut out, DIM, &format!(" {name}={value}"))?;
        }
        if !advice.is_empty() {
            paint(&mut out, DIM, &format!(" ({advice})"))?;
        }
        for line in lines {
            write!(out, "\n        ")?;
            paint(&mut out, colour, &format!(" {line}"))?;
        }
        writeln!(out)
    }
}

fn paint(out: &mut Writer<'_>, style: Style, text: &str) -> fmt::Result {
    let style = if out.has_ansi_escapes() { style } else { PLAIN };
    write!(out, "{style}{}{style:#}", printable(text))
}

#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn take(&mut self, wanted: &str) -> Option<String> {
        Some(self.0.remove(self.0.iter().position(|(name, _)| *name == wanted)?).1)
    }
}

impl tracing::field::Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}
