//! Logs go to standard error: readable on a terminal, and JSON otherwise.

mod story;

use std::io::{self, BufWriter, IsTerminal};

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

/// Lines that may wait for a slow reader. Past that they are dropped, so that it stalls no request.
const MOST_WAITING: usize = 16_384;

#[derive(Clone, Copy)]
enum Form {
    Json,
    Plain,
    Story,
}

/// Dropping the guard writes out what is waiting.
pub fn log_for_engine() -> WorkerGuard {
    log(if io::stderr().is_terminal() { Form::Plain } else { Form::Json })
}

pub fn log_for_dev(json: bool) -> WorkerGuard {
    log(if json { Form::Json } else { Form::Story })
}

fn log(form: Form) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_WAITING)
        .finish(BufWriter::new(io::stderr()));
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,hookmoor=info"));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(writer);
    match form {
        Form::Json => {
            logs.json().flatten_event(true).with_current_span(false).with_span_list(false).init();
        }
        Form::Plain => logs.with_ansi(is_coloured()).init(),
        Form::Story => logs.with_ansi(is_coloured()).event_format(story::Story).init(),
    }
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(reason = panic.payload_as_str(), location, "panicked");
    }));
    guard
}

/// Only warnings, since a command's output is its own.
pub fn log_for_command() {
    let logs = tracing_subscriber::fmt().with_env_filter("hookmoor=warn").with_writer(io::stderr);
    logs.with_ansi(is_coloured()).with_target(false).without_time().init();
}

fn is_coloured() -> bool {
    anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never
}
