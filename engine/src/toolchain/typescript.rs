//! TypeScript: npm, then the SDK's own build script.

use std::path::Path;

use anyhow::ensure;

use super::tool::{self, Tool};

const OLDEST_NODE: u32 = 20;
const ADVICE: &str = "install Node.js 20 or later, with npm, from https://nodejs.org";

pub async fn build(folder: &Path, module: &Path) -> anyhow::Result<()> {
    let tool = |program| Tool::new(program, folder).or_else(ADVICE);
    let inputs = ["package.json", "package-lock.json", "hookmoor/package.json"];
    let install = async || {
        let version = tool("node").args(["-p", "parseInt(process.versions.node)"]).output().await?;
        ensure!(version.trim().parse::<u32>()? >= OLDEST_NODE, "`node` is too old; {ADVICE}");
        tool("npm").args(["install", "--no-audit", "--no-fund", "--loglevel=error"]).run().await
    };
    tool::install_once(&folder.join("node_modules"), &inputs.map(|it| folder.join(it)), install)
        .await?;
    tool("node").args(["--import", "tsx", "hookmoor/wasm/build.ts"]).args([module]).run().await
}
