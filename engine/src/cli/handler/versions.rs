//! `handler deploy`, `list` and `rollback`.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::admin::{Client, api};
use crate::cli::output::Output;
use crate::cli::repair::handler_path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Swap a handler's module while it runs. A broken one is refused
    #[command(after_help = "Example: hookmoor handler deploy refunds refunds.wasm")]
    Deploy {
        /// The handler's name in the config
        name: String,
        /// The .wasm file
        file: PathBuf,
    },
}

pub async fn run(command: Command, client: &Client, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Deploy { name, file } => deploy(client, &name, &file, output).await,
    }
}

async fn deploy(client: &Client, handler: &str, file: &Path, output: Output) -> anyhow::Result<()> {
    let wasm = std::fs::read(file).with_context(|| {
        format!("cannot read {}; give the .wasm that the build made", file.display())
    })?;
    let done: api::Deployed = client.put(&handler_path(handler, "module"), wasm).await?;
    output.say(&done, format!("{} now runs version {}", done.handler, done.version))
}
