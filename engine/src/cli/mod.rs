//! The command line.

mod args;
mod bench;
mod check;
mod dashboard;
mod dead;
mod demo;
mod editing;
mod events;
mod handler;
mod init;
mod migrate;
mod output;
mod rejections;
mod repair;
mod replay;
mod scratch;
mod send;
mod serve;
mod show;
mod status;
mod sweep;
mod upkeep;

use std::io;
use std::process::ExitCode;

use clap::Parser;

pub use args::Args;
use args::Command;
use output::Output;

use crate::admin::Client;
use crate::config::ConfigFile;
use crate::telemetry;

/// Runs the command on the command line. It exits with 1 if that fails, and 2 if it is malformed.
pub fn main() -> ExitCode {
    let args = Args::parse();
    let engine_log = match args.command {
        Command::Serve => Some(telemetry::log_for_engine()),
        Command::Dev => Some(telemetry::log_for_dev(args.json)),
        _ => None,
    };
    if engine_log.is_none() {
        telemetry::log_for_command();
    }
    let system = actix::System::new();
    let result = system.block_on(run(args));
    drop(engine_log);
    // Dropping it would wait for whatever is still compiling.
    std::mem::forget(system);

    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(Args { config, json, yes, command }: Args) -> anyhow::Result<()> {
    let output = Output { json, yes };
    let file = || ConfigFile::read(&config);
    let client = || Client::new(&file()?.fixed().data_dir);
    match command {
        Command::Demo => demo::run(output).await,
        Command::Init => init::run(&config, output),
        Command::Check => check::run(&config, output).await,
        Command::Migrate { database } => {
            migrate::run(&serve::beside_dev(file()?), database, output).await
        }
        Command::Serve => serve::serve(file()?).await,
        Command::Dev => serve::dev(file()?, output).await,
        Command::Send(args) => send::run(&file()?, args, output).await,
        Command::Status => status::run(&client()?, output).await,
        Command::Dashboard { read_only } => dashboard::run(&client()?, read_only, output).await,
        Command::Events(args) => events::run(&client()?, args, output).await,
        Command::Show(args) => show::run(&client()?, args, output).await,
        Command::Rejections { source, limit } => {
            rejections::run(&client()?, source, limit, output).await
        }
        Command::Dead(args) => dead::list(&client()?, args, output).await,
        Command::Retry { which, rate } => dead::retry(&client()?, which, rate, output).await,
        Command::Dismiss(which) => dead::dismiss(&client()?, which, output).await,
        Command::Release { which, source, force } => {
            repair::release(&client()?, which, source, force, output).await
        }
        Command::Pause { handler } => {
            repair::set_paused(&client()?, &handler, "pause", output).await
        }
        Command::Resume { handler } => {
            repair::set_paused(&client()?, &handler, "resume", output).await
        }
        Command::Replay(command) => replay::run(command, &client()?, output).await,
        Command::Handler(command) => handler::run(command, &config, output).await,
        Command::Sweep(command) => sweep::run(command, &client()?, output).await,
        Command::Upkeep(command) => upkeep::run(command, &config, output).await,
        Command::Completions { shell } => editing::completions(shell),
        Command::ConfigSchema => editing::config_schema(),
        Command::Reload => repair::reload(&client()?, output).await,
        Command::Bench(args) => bench::run(args, output).await,
    }
}
