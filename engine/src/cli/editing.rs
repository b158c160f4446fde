//! `completions` and `config-schema`: help with typing commands and the config.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Args;
use crate::config::json_schema;

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "hookmoor", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn config_schema() -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{:#}", json_schema())?)
}
