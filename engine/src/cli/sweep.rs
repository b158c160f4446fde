//! `sweep`.

use crate::admin::Client;
use crate::cli::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, client: &Client, output: Output) -> anyhow::Result<()> {
    match command {}
}
