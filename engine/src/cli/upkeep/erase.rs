//! `erase`.

use anyhow::bail;
use reqwest::Method;

use super::follow;
use crate::admin::Client;
use crate::cli::output::{Output, count};
use crate::cli::scratch::interrupted;
use crate::upkeep::{Erased, Listed, Target};

const IF_BEGUN: &str =
    "if it had begun to erase, the engine finishes that unaided; run this again to be sure";

const LEFT_TO_POSTGRES: &str = "no query finds it now, but its bytes stay in the tables' files until `VACUUM FULL` \
    or pg_repack rewrites the schema hookmoor_inbox, and in Postgres's WAL, replicas and backups until those expire";

pub async fn run(client: &Client, target: Target, output: Output) -> anyhow::Result<()> {
    let erase = async |target: &Target| {
        follow::<Erased>(client, client.request(Method::POST, "erase").json(target), output).await
    };
    if target.dry_run || output.would_ask() {
        announce(&erase(&Target { dry_run: true, ..target.clone() }).await?, output)?;
        if target.dry_run {
            return Ok(());
        }
        output.confirm("This cannot be undone. Erase?")?;
    }
    tokio::select! {
        () = interrupted()? => bail!("it was interrupted; {IF_BEGUN}"),
        erased = erase(&target) => match erased {
            Err(error) if error.is::<reqwest::Error>() => bail!("hookmoor stopped midway; {IF_BEGUN}"),
            erased => announce(&erased?, output),
        }
    }
}

fn announce(erased: &Erased, output: Output) -> anyhow::Result<()> {
    if !output.json && !erased.listed.is_empty() {
        let row = |it: &Listed| [&*it.source, &it.id, &it.kind].map(str::to_owned);
        output.list(&erased.listed, ["SOURCE", "ID", "TYPE"], row, "")?;
    }
    let tense = |done: &str, planned: &str| {
        if erased.dry_run { format!("would {planned}") } else { done.to_owned() }
    };
    let events = |number| count(number, "event", "events");
    let mut parts = vec![format!("{} {}", tense("erased", "erase"), events(erased.events))];
    if erased.unfinished > 0 {
        let deliveries = count(erased.unfinished, "unfinished delivery", "unfinished deliveries");
        parts.push(format!("{} {deliveries}", tense("ended", "end")));
    }
    if erased.batches > 0 {
        let batches = count(erased.batches, "batch", "batches");
        parts.push(format!("{} the text out of {batches}", tense("cut", "cut")));
    }
    if erased.error_texts > 0 {
        let others = count(erased.error_texts, "other event", "other events");
        parts.push(format!("{} the error text of {others}", tense("blanked", "blank")));
    }
    if erased.already_gone > 0 {
        parts.push(format!("{} had been erased before", events(erased.already_gone)));
    } else if parts.len() == 1 && erased.events == 0 {
        parts.push("nothing matches, so check the spelling and the letter case".into());
    }
    output.say(erased, parts.join("; "))?;
    if erased.left_to_postgres {
        output.note(LEFT_TO_POSTGRES)?;
    }
    Ok(())
}
