//! What `std` lacks on `wasm32-unknown-unknown`: printing, a clock and randomness.

use std::cell::RefCell;
use std::fmt::Arguments;
use std::time::SystemTime;

use crate::bindings::hookmoor::handler::context::Level;
use crate::host::context::log;

/// The time. `SystemTime::now` panics in a module.
pub fn now() -> SystemTime {
    cfg_select! {
        target_arch = "wasm32" => {
            let now = wasip2::clocks::wall_clock::now();
            SystemTime::UNIX_EPOCH + std::time::Duration::new(now.seconds, now.nanoseconds)
        }
        _ => { SystemTime::now() }
    }
}

/// Random bits, which in a module are fit for secrets.
pub fn random() -> u64 {
    cfg_select! {
        target_arch = "wasm32" => { wasip2::random::random::get_random_u64() }
        _ => { std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) }
    }
}

thread_local! {
    /// Printed text that has no newline yet: standard output's, then standard error's.
    static UNFINISHED: RefCell<[String; 2]> = RefCell::default();
}

const LEVELS: [Level; 2] = [Level::Info, Level::Error];

/// What the macros expand to. `stream` is 0 for standard output, and 1 for standard error.
pub fn print(stream: usize, text: Arguments) {
    // Formatting may itself print.
    let text = text.to_string();
    UNFINISHED.with_borrow_mut(|unfinished| {
        let waiting = &mut unfinished[stream];
        waiting.push_str(&text);
        if text.contains('\n') {
            let end = waiting.rfind('\n').map_or(0, |at| at + 1);
            waiting.drain(..end).as_str().lines().for_each(|line| log(LEVELS[stream], line));
        }
    });
}

pub fn finish_lines() {
    for (line, level) in UNFINISHED.take().iter().zip(LEVELS) {
        if !line.is_empty() {
            log(level, line);
        }
    }
}

/// As `std`'s, into the engine's log.
#[macro_export]
macro_rules! print {
    ($($argument:tt)*) => { $crate::glue::print(0, ::core::format_args!($($argument)*)) };
}

/// As `std`'s, into the engine's log.
#[macro_export]
macro_rules! eprint {
    ($($argument:tt)*) => { $crate::glue::print(1, ::core::format_args!($($argument)*)) };
}

/// As `std`'s, into the engine's log.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($argument:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($argument)*)) };
}

/// As `std`'s, into the engine's log.
#[macro_export]
macro_rules! eprintln {
    () => { $crate::eprint!("\n") };
    ($($argument:tt)*) => { $crate::eprint!("{}\n", ::core::format_args!($($argument)*)) };
}

/// As `std`'s, into the engine's log.
#[macro_export]
macro_rules! dbg {
    () => { $crate::println!("[{}:{}]", ::core::file!(), ::core::line!()) };
    ($value:expr $(,)?) => {
        match $value {
            value => {
                let (file, line) = (::core::file!(), ::core::line!());
                $crate::println!("[{file}:{line}] {} = {:?}", ::core::stringify!($value), &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
