//! C: any compiler for WASI p1. It makes a plain core module, which the engine wraps.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::tool::{self, Tool};

const ADVICE: &str = "there is no `clang` that can link for WASI; on Debian or Ubuntu, run \
    `apt install clang lld wasi-libc libclang-rt-dev-wasm32`, and elsewhere install zig, or wasi-sdk \
    and set WASI_SDK_PATH";

const TARGET: [&str; 2] = ["--target=wasm32-wasi", "-mexec-model=reactor"];
/// Inlined functions would be missing from traces. The default stack is only 64 KiB.
const FLAGS: [&str; 7] = [
    "-O2",
    "-fno-inline-functions",
    "-UNDEBUG",
    "-Wall",
    "-Wextra",
    "-Wl,--stack-first",
    "-Wl,-z,stack-size=1048576",
];
const SDK: [&str; 3] = ["hookmoor/engine.c", "hookmoor/json.c", "hookmoor/values.c"];

pub async fn build(folder: &Path, module: &Path) -> anyhow::Result<()> {
    let names = fs::read_dir(folder)?.flatten().map(|entry| PathBuf::from(entry.file_name()));
    let mut sources: Vec<_> = names
        .filter(|name| name.extension().is_some_and(|extension| extension == "c"))
        .filter(|name| name != "test.c" && !name.to_string_lossy().starts_with('.'))
        .collect();
    sources.sort();
    let compiler = compiler(folder, module).await?.args(TARGET).args(FLAGS);
    compiler.args(sources).args(SDK).args(["-o"]).args([module]).run().await
}

/// A clang often comes without WASI's libraries, which only linking something shows.
async fn compiler(folder: &Path, scratch: &Path) -> anyhow::Result<Tool> {
    let clang = std::env::var_os("WASI_SDK_PATH")
        .map_or_else(|| "clang".into(), |sdk| Path::new(&sdk).join("bin/clang"));
    let link_nothing = Tool::new(&clang, folder).args(TARGET).args(["-x", "c", "-", "-o"]);
    if link_nothing.args([scratch]).ask().await.is_some() {
        return Ok(Tool::new(clang, folder));
    }
    let zig = match Tool::new("zig", folder).args(["version"]).ask().await {
        Some(_) => "zig".into(),
        None => tool::from_conda("zig", &["zig=0.15"]).await?.context(ADVICE)?.join("zig"),
    };
    Ok(Tool::new(zig, folder).args(["cc"]))
}
