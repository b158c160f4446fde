//! `export` and `import`.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::BytesMut;
use futures_util::{TryStreamExt, stream};
use http_body_util::{BodyStream, Full, StreamBody};
use reqwest::{Body, Method};
use serde::Deserialize;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::folder_of;
use crate::admin::Client;
use crate::admin::upkeep::Export;
use crate::cli::output::{Output, count};
use crate::data_dir::{self, DataDir};
use crate::upkeep::Imported;

const CHUNK: usize = 256 << 10;

pub async fn export(
    client: &Client,
    file: Option<PathBuf>,
    source: Option<String>,
    output: Output,
) -> anyhow::Result<()> {
    let Some(file) = file else {
        return download(client, source, output, |lines| Ok(io::stdout().write_all(lines)?))
            .await
            .map(drop);
    };
    let folder = DataDir(folder_of(&file));
    let mut draft = NamedTempFile::new_in(&folder.0)
        .with_context(|| format!("cannot write {}", file.display()))?;
    let write = |lines: &[u8]| {
        folder.space(None)?.require(lines.len() as u64, "the rest of the export")?;
        Ok(draft.write_all(lines)?)
    };
    let events = download(client, source, output, write).await?;
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    data_dir::sync_folder(&folder.0)?;
    let line = format!("exported {} to {}", count(events, "event", "events"), file.display());
    output.say(&json!({ "file": file.display().to_string(), "events": events }), line)
}

/// Returns how many events there were.
async fn download(
    client: &Client,
    source: Option<String>,
    output: Output,
    mut write: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    #[derive(Deserialize)]
    struct Stored {
        events: u64,
    }
    let bar = output.progress("exporting", client.get::<Stored>("status", &()).await?.events);
    let request = client.request(Method::POST, "export").query(&Export { source });
    let mut response = client.send(request).await?;
    let cut_short = "the export broke off; the engine's log has the cause";
    while let Some(lines) = response.chunk().await.context(cut_short)? {
        write(&lines)?;
        bar.inc(memchr::memchr_iter(b'\n', &lines).count() as u64);
    }
    Ok(bar.position())
}

pub async fn import(client: &Client, file: &Path, output: Output) -> anyhow::Result<()> {
    let name = file.display();
    let input = if file == "-" {
        Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
    } else {
        std::fs::File::open(file)
    };
    let input = input.with_context(|| format!("cannot read {name}"))?;
    let about = input.metadata()?;
    ensure!(!about.is_dir(), "{name} is a folder; name the file that `export` wrote");
    let bar = output.progress("importing", about.len());

    let chunks = stream::try_unfold((File::from_std(input), bar), async |(mut input, bar)| {
        let mut chunk = BytesMut::with_capacity(CHUNK);
        bar.inc(input.read_buf(&mut chunk).await? as u64);
        io::Result::Ok((!chunk.is_empty()).then(|| (chunk.freeze(), (input, bar))))
    });
    let frames = chunks.map_ok(|chunk| BodyStream::new(Full::new(chunk)).map_err(io::Error::other));
    let body = Body::wrap(StreamBody::new(frames.try_flatten()));
    let done: Imported =
        client.send(client.request(Method::POST, "import").body(body)).await?.json().await?;
    let imported = count(done.imported, "event", "events");
    output.say(
        &done,
        format!("imported {imported}, and passed over {} that the inbox had", done.duplicates),
    )
}
