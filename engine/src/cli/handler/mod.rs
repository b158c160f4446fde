//! `handler …`: a handler's life, from `new` to `rollback`.

mod project;
mod trial;
mod versions;

use std::path::Path;

use super::output::Output;
use crate::admin::Client;
use crate::config::ConfigFile;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Project(project::Command),
    #[command(flatten)]
    Trial(trial::Command),
    #[command(flatten)]
    Versions(versions::Command),
}

pub async fn run(command: Command, config: &Path, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Project(command) => project::run(command, output).await,
        Command::Trial(command) => trial::run(command, config, output).await,
        Command::Versions(command) => {
            let client = Client::new(&ConfigFile::read(config)?.fixed().data_dir)?;
            versions::run(command, &client, output).await
        }
    }
}
