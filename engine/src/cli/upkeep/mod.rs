//! `erase`, `backup`, `compact` and their kin. The doc comments are the `--help`.

mod backup;
mod erase;
mod transfer;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use reqwest::{Method, RequestBuilder};
use rustix::fs::{Access, access};
use serde::de::DeserializeOwned;

use crate::admin::Client;
use crate::cli::output::{Output, count};
use crate::cli::scratch::interrupted;
use crate::config::ConfigFile;
use crate::data_dir::DataDir;
use crate::inbox::Findings;
use crate::upkeep::{Compacted, Target, Update};

const NO_FILE_TO_RESTORE: &str = "this inbox is in Postgres, so restore it with Postgres's own tools. To bring a \
    file's backup in, restore it under a config with no [inbox], start that, `export`, and `import` here";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove events so that no file in the data folder holds them, and no resend brings them back
    #[command(after_help = "Example: hookmoor erase --containing ada@example.com --dry-run")]
    Erase(Target),
    /// Copy the inbox to a file, while the engine runs
    #[command(after_help = "Example: hookmoor backup /var/backups/hookmoor/inbox.redb")]
    Backup {
        /// Where to put it, outside the data folder
        file: PathBuf,
    },
    /// Check a backup and make it the inbox of an empty data folder, while the engine is stopped
    #[command(after_help = "Example: hookmoor restore /var/backups/hookmoor/inbox.redb")]
    Restore {
        /// What `backup` wrote
        file: PathBuf,
    },
    /// Give the inbox's free pages back to the disk
    #[command(after_help = "Example: hookmoor compact")]
    Compact,
    /// Check the integrity of the running inbox, or of a backup
    #[command(after_help = "Example: hookmoor verify /var/backups/hookmoor/inbox.redb")]
    Verify {
        /// A backup, or the inbox of a stopped engine [default: the running inbox]
        file: Option<PathBuf>,
    },
    /// Write events as JSON Lines, with their exact bytes and their deliveries' states
    #[command(after_help = "Example: hookmoor export --source stripe | gzip > stripe.jsonl.gz")]
    Export {
        /// Where to put them, outside the data folder [default: standard output]
        file: Option<PathBuf>,
        /// Only this source's
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
    },
    /// Add the events of an export. Those that had run do not run again
    #[command(after_help = "Example: gunzip < stripe.jsonl.gz | hookmoor import -")]
    Import {
        /// What `export` wrote, or - for standard input
        file: PathBuf,
    },
}

pub async fn run(command: Command, config: &Path, output: Output) -> anyhow::Result<()> {
    let data_dir = || anyhow::Ok(ConfigFile::read(config)?.fixed().data_dir);
    let client = || Client::new(&data_dir()?);
    match command {
        Command::Erase(target) => erase::run(&client()?, target, output).await,
        Command::Backup { file } => {
            prepare(&file, &data_dir()?, output)?;
            until_interrupted(backup::backup(&client()?, &file, output)).await
        }
        Command::Restore { file } => {
            ensure!(ConfigFile::read(config)?.inbox()?.is_none(), NO_FILE_TO_RESTORE);
            backup::restore(&file, &data_dir()?, output)
        }
        Command::Compact => compact(&client()?, output).await,
        Command::Verify { file: Some(file) } => verdict(&backup::verify(&file, output)?, output),
        Command::Verify { file: None } => {
            let client = client()?;
            verdict(&follow(&client, client.request(Method::POST, "verify"), output).await?, output)
        }
        Command::Export { file, source } => {
            let file = file.filter(|file| file != "-");
            file.iter().try_for_each(|file| prepare(file, &data_dir()?, output))?;
            until_interrupted(transfer::export(&client()?, file, source, output)).await
        }
        Command::Import { file } => transfer::import(&client()?, &file, output).await,
    }
}

async fn compact(client: &Client, output: Output) -> anyhow::Result<()> {
    let done: Compacted = follow(client, client.request(Method::POST, "compact"), output).await?;
    let [before, after] = [done.file_bytes_before, done.file_bytes].map(ByteSize);
    let line = match done.live_bytes.map(ByteSize) {
        Some(live) => {
            format!("the inbox took {before} and now takes {after}, of which {live} is live")
        }
        None => format!(
            "vacuumed, so Postgres reuses the free room in the inbox's {after}; only `VACUUM FULL`, which stops intake, or pg_repack gives it back"
        ),
    };
    output.say(&done, line)
}

fn verdict(findings: &Findings, output: Output) -> anyhow::Result<()> {
    findings.listed.iter().try_for_each(|problem| output.note(problem))?;
    let (events, problems) = (
        count(findings.events, "event", "events"),
        count(findings.problems, "problem", "problems"),
    );
    output.say(findings, format!("checked {events} and found {problems}"))?;
    ensure!(findings.problems == 0, "the check failed; see \"Integrity\" in docs/upkeep.md");
    Ok(())
}

/// Draws long work's progress, and returns its result.
async fn follow<T: DeserializeOwned>(
    client: &Client,
    request: RequestBuilder,
    output: Output,
) -> anyhow::Result<T> {
    let (mut lines, bar) = (client.lines(request).await?, output.progress("starting", 1));
    loop {
        match lines.next().await?.context("hookmoor stopped before it had finished")? {
            Update::Result(result) => return Ok(result),
            Update::Progress(progress) => {
                if bar.message() != progress.doing {
                    bar.reset();
                    bar.set_message(progress.doing);
                }
                bar.set_length(progress.total);
                bar.set_position(progress.done);
            }
        }
    }
}

/// Drops `work` at Ctrl-C, so that it can remove a half-written file.
async fn until_interrupted(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        () = interrupted()? => bail!("it was cancelled"),
        done = work => done,
    }
}

/// Refuses a place where a copy of the inbox should not go.
fn prepare(file: &Path, data_dir: &DataDir, output: Output) -> anyhow::Result<()> {
    let name = file.display();
    ensure!(
        file.metadata().map_or(true, |it| it.is_file()),
        "{name} is not a plain file; name a file to write"
    );
    let folder = folder_of(file).canonicalize();
    let folder = folder.with_context(|| format!("cannot write {name}; make its folder first"))?;
    ensure!(
        access(&folder, Access::WRITE_OK).is_ok(),
        "this user may not write in {}; name a file in another folder",
        folder.display()
    );
    ensure!(
        !data_dir.0.canonicalize().is_ok_and(|data| folder.starts_with(data)),
        "{name} is in the data folder, where it would outlive an erasure; put it elsewhere"
    );
    if file.exists() {
        output.confirm(format!("Replace {name}?"))?;
    }
    Ok(())
}

fn folder_of(file: &Path) -> PathBuf {
    file.with_file_name(".")
}
