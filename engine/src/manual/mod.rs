//! Keeps the manual true: `docs/reference` is generated from the code, and every page's examples
//! and links are tried.

mod commands;
mod config;
mod examples;
mod links;
mod metrics;

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --lib manual";

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Each page's path and text.
fn pages() -> Vec<(PathBuf, String)> {
    let top = WalkDir::new(repository()).max_depth(1);
    let entries = top.into_iter().chain(WalkDir::new(repository().join("docs")));
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[track_caller]
fn assert_no_faults(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// A Markdown table.
fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line =
        |row: [String; N]| format!("| {} |\n", row.map(|it| it.replace('|', "\\|")).join(" | "));
    let rows: String = rows.into_iter().map(line).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(N))
    }
}

#[test]
fn the_references_match_the_code() {
    let page =
        |text: String| format!("<!-- Generated from the code by `{REGENERATE}`. -->\n\n{text}");
    let references = [
        ("commands.md", page(commands::page())),
        ("config.md", page(config::page())),
        ("hookmoor.schema.json", format!("{:#}\n", crate::config::json_schema())),
        ("metrics.md", page(metrics::page())),
    ];
    for (name, text) in references {
        let path = repository().join("docs/reference").join(name);
        if !fs::read_to_string(&path).is_ok_and(|old| old == text) {
            let may_write = std::env::var_os("UPDATE_DOCS").is_some();
            assert!(may_write, "docs/reference/{name} is stale; run `{REGENERATE}`");
            fs::write(path, text).unwrap();
        }
    }
}
