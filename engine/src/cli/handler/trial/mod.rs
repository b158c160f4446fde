//! `handler test` and `handler rehearse`.

use std::path::Path;

use crate::cli::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, config: &Path, output: Output) -> anyhow::Result<()> {
    match command {}
}
