//! Rust: cargo, with a toolchain that has a WASM target.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::tool::{self, Tool};

const TARGET: &str = "wasm32-unknown-unknown";
const FROM_CONDA: &[&str] = &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"];
const ADVICE: &str =
    "install Rust from https://rustup.rs, and run `rustup target add wasm32-unknown-unknown`";

pub async fn build(folder: &Path, module: &Path) -> anyhow::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths(toolchain(folder).await?.into_iter().chain(env::split_paths(&path)))?;
    let cargo = Tool::new("cargo", folder).or_else(ADVICE).env("PATH", path);
    let command = ["build", "--release", "--lib", "--message-format=json-render-diagnostics"];
    let messages = cargo.args(command).args(["--target", TARGET]).output().await?;
    let built = (messages.lines().rev().find_map(wasm_in)).context(
        "cargo made no .wasm; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml",
    )?;
    std::fs::copy(built, module)?;
    Ok(())
}

/// A folder to put first on the PATH, unless the user's own toolchain will do.
async fn toolchain(folder: &Path) -> anyhow::Result<Option<PathBuf>> {
    let ask = Tool::new("rustc", folder).args(["--print", "target-libdir", "--target", TARGET]);
    if ask.ask().await.is_some_and(|libraries| Path::new(libraries.trim_end()).is_dir()) {
        return Ok(None);
    }
    let fetched = tool::from_conda("wasm", FROM_CONDA).await?;
    if fetched.is_none() {
        let add = Tool::new("rustup", folder).or_else(ADVICE).args(["target", "add", TARGET]);
        add.run().await.with_context(|| format!("Rust's {TARGET} target is missing"))?;
    }
    Ok(fetched)
}

fn wasm_in(message: &str) -> Option<PathBuf> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files =
        message["filenames"].as_array()?.iter().filter_map(Value::as_str).map(PathBuf::from);
    files.find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
}
