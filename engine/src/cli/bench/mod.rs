//! `bench`: signed events against the real engine, or against another receiver, timed to their rows.

mod args;
mod figures;
mod load;
mod lone;
mod requests;
mod wire;

use std::time::Duration;

use anyhow::Context;
use sqlx::{PgConnection, Row};
use url::Url;

pub use self::args::Args;
use self::figures::Figures;
use self::requests::Requests;
use self::wire::Receiver;
use super::migrate::connect;
use super::output::{Output, json_lines};
use super::scratch;
use crate::providers::{self, Endpoint, Key, Options};
use crate::runner::Database;

/// How long the rows may stop growing before the run counts as failed.
const STALL: Duration = Duration::from_mins(1);

struct Rig<'a> {
    args: &'a Args,
    receiver: Receiver,
    requests: Requests<'a>,
    database: Database,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let figures =
        if args.against.is_empty() { our_own(&args).await } else { another(&args).await }?;
    if output.json { json_lines([figures]) } else { figures.print() }
}

async fn our_own(args: &Args) -> anyhow::Result<Figures> {
    scratch::within(async |scratch| {
        scratch.shared_inbox = args.shared_inbox;
        let (client, source) = scratch.start(&module(&args.module)?).await?;
        let url = format!("http://{}{}", client.addresses.intake, source.paths[0]).parse()?;
        let figures = measure(args, &[url], &source.endpoint, scratch.database()?).await?;
        Ok(Figures { peak_memory_bytes: scratch.peak_memory(), ..figures })
    })
    .await
}

async fn another(args: &Args) -> anyhow::Result<Figures> {
    let text = std::env::var("WEBHOOK_SECRET").context("`--against` needs WEBHOOK_SECRET")?;
    let url = scratch::given_url().context("`--against` needs DATABASE_URL")?;
    let provider = providers::preset(&args.provider)
        .context("no provider has that name; give one such as stripe or github")?;
    let endpoint = Endpoint::new(&provider, vec![Key { text, expires: None }], Options::default())?;
    measure(args, &args.against, &endpoint, scratch::database_at(&url)?).await
}

async fn measure(
    args: &Args,
    urls: &[Url],
    endpoint: &Endpoint,
    database: Database,
) -> anyhow::Result<Figures> {
    let paths = urls.iter().map(|url| url.path().to_owned()).collect();
    let receiver = Receiver::at(&urls[0], args.root_certificate.as_deref())?;
    let rig = Rig { args, receiver, requests: Requests::new(args, paths, endpoint)?, database };
    if args.lone { lone::measure(&rig).await } else { load::measure(&rig).await }
}

/// As the scratch project's config must name it.
fn module(given: &str) -> anyhow::Result<String> {
    if given.starts_with("builtin:") {
        return Ok(given.to_owned());
    }
    let path = std::fs::canonicalize(given)
        .with_context(|| format!("cannot read {given}; give the .wasm that the build made"))?;
    Ok(path.display().to_string())
}

/// `payment_events`.
struct Table(PgConnection);

impl Rig<'_> {
    async fn table(&self) -> anyhow::Result<Table> {
        connect(&self.database).await.map(Table)
    }
}

impl Table {
    async fn count(&mut self) -> anyhow::Result<i64> {
        let count = sqlx::raw_sql("SELECT count(*) FROM payment_events").fetch_one(&mut self.0);
        Ok(count.await?.try_get(0)?)
    }
}
