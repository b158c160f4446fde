//! The commands that change a running engine.

use anyhow::ensure;

use super::args::Which;
use super::output::{Output, count};
use crate::admin::{Client, api};

pub async fn release(
    client: &Client,
    Which { id, all }: Which,
    source: Option<String>,
    force: bool,
    output: Output,
) -> anyhow::Result<()> {
    if all && force {
        output.confirm("Route every quarantined event, even those that fail their schema?")?;
    }
    let done: api::Released =
        client.post("release", &api::Release { id, all, source, force }).await?;
    output.say(&done, format!("released {}", count(done.released, "event", "events")))?;
    ensure!(
        done.still_quarantined == 0,
        "{} in quarantine; fix the schema and run `hookmoor reload`, or release with `--force`",
        count(done.still_quarantined, "event stays", "events stay")
    );
    Ok(())
}

pub async fn set_paused(
    client: &Client,
    handler: &str,
    action: &str,
    output: Output,
) -> anyhow::Result<()> {
    let done: api::Paused = client.post(&handler_path(handler, action), &()).await?;
    output.say(
        &done,
        format!("{} is {}", done.handler, if done.paused { "paused" } else { "running" }),
    )
}

pub async fn reload(client: &Client, output: Output) -> anyhow::Result<()> {
    let done: api::Reloaded = client.post("reload", &()).await?;
    let (sources, handlers) = (
        count(done.sources as u64, "source", "sources"),
        count(done.handlers as u64, "handler", "handlers"),
    );
    output.say(&done, format!("reloaded {sources} and {handlers}"))
}

pub fn handler_path(handler: &str, action: &str) -> String {
    format!(
        "handlers/{}/{action}",
        form_urlencoded::byte_serialize(handler.as_bytes()).collect::<String>()
    )
}
