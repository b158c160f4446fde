//! What a guest logs or prints, on its way to the engine's log.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::Level;

use crate::event::{Job, Name};
use crate::text::clip;

const LONGEST_LINE: usize = 4 << 10;
/// Lines logged for one call. Later ones are dropped, since a chatty handler has not failed.
const MOST_LOGGED: usize = 200;
/// Past either of these it has.
const FLOOD_LINES: usize = 100_000;
const FLOOD_BYTES: usize = 32 << 20;

/// Shared by the host's `log` and the WASI streams.
#[derive(Clone)]
pub struct Output(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    handler: Name,
    job: Option<Arc<Job>>,
    lines: usize,
    bytes: usize,
    /// Printed text that has no newline yet: standard output's, then standard error's.
    unfinished: [Vec<u8>; 2],
    last_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Error,
}

impl Output {
    pub fn new(handler: Name) -> Self {
        Self(Arc::new(Mutex::new(State { handler, ..State::default() })))
    }

    pub fn begin(&self, job: Arc<Job>) {
        let mut state = self.0.lock();
        (state.job, state.lines, state.bytes) = (Some(job), 0, 0);
    }

    /// Ends a call, and returns the last error that it logged, which often explains a trap.
    pub fn end(&self) -> Option<String> {
        let mut state = self.0.lock();
        for stream in [Stream::Out, Stream::Error] {
            if !state.unfinished[stream as usize].is_empty() {
                state.finish_line(stream);
            }
        }
        state.job = None;
        state.last_error.take()
    }

    pub fn log(&self, level: Level, message: &str) -> wasmtime::Result<()> {
        let mut state = self.0.lock();
        state.bytes += message.len();
        state.emit(level, message);
        state.refuse_flood()
    }

    pub fn print(&self, stream: Stream, bytes: &[u8]) -> wasmtime::Result<()> {
        let mut state = self.0.lock();
        state.bytes += bytes.len();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut state.unfinished[stream as usize];
            line.extend(piece.iter().take((LONGEST_LINE + 1).saturating_sub(line.len())));
            if piece.ends_with(b"\n") {
                state.finish_line(stream);
            }
        }
        state.refuse_flood()
    }
}

impl State {
    fn finish_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.unfinished[stream as usize]);
        let level = if stream == Stream::Out { Level::INFO } else { Level::ERROR };
        self.emit(level, String::from_utf8_lossy(&line).trim_end());
    }

    fn emit(&mut self, level: Level, message: &str) {
        let line = &*clip(message, LONGEST_LINE);
        if level == Level::ERROR {
            self.last_error = Some(line.to_owned());
        }
        self.lines += 1;
        let (handler, event_id) =
            (&*self.handler, self.job.as_ref().map(|job| job.event.id.as_str()));
        match level {
            _ if self.lines == MOST_LOGGED + 1 => {
                tracing::warn!(
                    event_id,
                    handler,
                    "the handler logged over {MOST_LOGGED} lines; the rest are dropped"
                );
            }
            _ if self.lines > MOST_LOGGED => {}
            // A field, not the message, so that a terminal shows it quoted.
            Level::ERROR => tracing::error!(event_id, handler, line, "the handler logged"),
            Level::WARN => tracing::warn!(event_id, handler, line, "the handler logged"),
            Level::INFO => tracing::info!(event_id, handler, line, "the handler logged"),
            _ => tracing::debug!(event_id, handler, line, "the handler logged"),
        }
    }

    fn refuse_flood(&self) -> wasmtime::Result<()> {
        if self.lines > FLOOD_LINES || self.bytes > FLOOD_BYTES {
            let mebibytes = FLOOD_BYTES >> 20;
            wasmtime::bail!(
                "it logged over {FLOOD_LINES} lines or {mebibytes} MiB for one event; log less"
            );
        }
        Ok(())
    }
}
