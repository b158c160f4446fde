//! The functions that were running when a guest trapped.

use std::fmt::Write;

use wasmtime::WasmBacktrace;

use crate::text::clip;

const MOST_FRAMES: usize = 12;
const LONGEST_NAME: usize = 120;

/// How the names of frames begin that are the same in every panic.
const PLUMBING: &[&str] = &[
    "std::",
    "core::",
    "alloc::",
    "<std::",
    "<core::",
    "<alloc::",
    "__",
    "rust_",
    "hookmoor_sdk::glue",
    "hookmoor_sdk::bindings",
    "hookmoor_export_",
    "hookmoor:",
];

/// A line for each, innermost first, each led by a newline.
pub fn lines(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let mut names: Vec<String> = (frames.iter())
        .filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))))
        .filter(|name| name != "abort" && !PLUMBING.iter().any(|start| name.starts_with(start)))
        .collect();
    names.dedup();
    names.iter().take(MOST_FRAMES).fold(String::new(), |mut lines, name| {
        let _ = write!(lines, "\n  at {}", clip(name, LONGEST_NAME));
        lines
    })
}
