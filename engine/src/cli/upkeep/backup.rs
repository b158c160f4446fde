//! `backup`, `restore`, and checking a backup. A backup is an inbox's file like any other.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use reqwest::Method;
use serde_json::json;

use super::{folder_of, verdict};
use crate::admin::Client;
use crate::cli::output::{Output, count};
use crate::data_dir::{self, DataDir};
use crate::inbox::{Check, Draft, Findings};
use crate::upkeep::Frames;

pub async fn backup(client: &Client, file: &Path, output: Output) -> anyhow::Result<()> {
    let mut frames = Frames::new(client.send(client.request(Method::POST, "backup")).await?);
    let mut step = frames.next().await?;
    // With the usual reserve, since this may be the disk that intake writes to.
    let space = || DataDir(folder_of(file)).space(None);
    space()?.require(step.room, "the backup")?;

    let cannot_write = || format!("cannot write {}", file.display());
    let draft = Draft::create(file.with_added_extension(format!("{}.partial", std::process::id())));
    let (draft, bar) = (draft.with_context(cannot_write)?, output.progress("copying", step.total));
    loop {
        draft.apply(&step).with_context(cannot_write)?;
        if step.is_last {
            break;
        }
        space()?.require(0, "the rest of the backup")?;
        bar.set_length(step.total);
        bar.set_position(step.done);
        step = frames.next().await?;
    }
    draft.keep_as(file).with_context(cannot_write)?;
    drop(bar);
    let bytes = file.metadata()?.len();
    let line = format!("backed up the inbox to {} ({})", file.display(), ByteSize(bytes));
    output.say(&json!({ "file": file.display().to_string(), "bytes": bytes }), line)
}

pub fn restore(file: &Path, data_dir: &DataDir, output: Output) -> anyhow::Result<()> {
    let (_lock, inbox) = (data_dir.lock()?, data_dir.inbox());
    ensure!(
        !inbox.exists(),
        "{} exists, and may hold events that the backup lacks; move it out of the data folder first",
        inbox.display()
    );
    let findings = verify(file, output)?;
    if findings.problems > 0 {
        return verdict(&findings, output);
    }
    let mut backup = File::open(file)?;
    let bytes = backup.metadata()?.len();
    data_dir.space(None)?.require(bytes, "the inbox")?;

    // Under the name that the next start clears away, if this is cut short.
    let draft = inbox.with_extension("new");
    let mut copy = data_dir::create_private(&draft)?;
    io::copy(&mut output.progress("copying", bytes).wrap_read(&mut backup), &mut copy)?;
    copy.sync_all()?;
    std::fs::rename(draft, inbox)?;
    data_dir::sync_folder(&data_dir.0)?;
    let events = count(findings.events, "event", "events");
    output.say(&findings, format!("restored {events}; start hookmoor, and nothing applies twice"))
}

pub fn verify(file: &Path, output: Output) -> anyhow::Result<Findings> {
    File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let bar = output.progress("checking", 1);
    let findings = Check::of_file(file, |check| {
        bar.set_length(check.total);
        bar.set_position(check.done);
    });
    findings.map_err(|error| {
        anyhow!(
            "{} is damaged, in use, not closed in good order, or no backup: {error}. To check a \
             running inbox, give no file",
            file.display()
        )
    })
}
