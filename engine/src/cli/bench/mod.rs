//! `bench`: signed Stripe events against the real engine, timed from the first request to the last row.

mod load;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use serde::Serialize;
use sqlx::{PgConnection, Row};

use self::load::Load;
use super::args::Bench;
use super::init::PAYMENT;
use super::migrate::connect;
use super::output::{Output, json_lines, table};
use super::scratch;
use crate::providers::{self, Endpoint, Key, Options};
use crate::runner::Database;

/// How long the rows may stop growing before the run counts as failed.
const STALL: Duration = Duration::from_mins(1);

#[derive(Serialize)]
struct Figures {
    events: u32,
    connections: u16,
    body_bytes: usize,
    acks_per_second: f64,
    rows_per_second: f64,
    ack_p50_ms: f64,
    ack_p99_ms: f64,
    peak_memory_bytes: Option<u64>,
}

pub async fn run(args: Bench, output: Output) -> anyhow::Result<()> {
    let payload = match &args.payload {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => PAYMENT.to_owned(),
    };
    let figures = if let Some(address) = args.against {
        let text = std::env::var("STRIPE_WEBHOOK_SECRET")
            .context("`--against` needs STRIPE_WEBHOOK_SECRET")?;
        let stripe = providers::preset("stripe").expect("it is a preset");
        let endpoint =
            Endpoint::new(&stripe, vec![Key { text, expires: None }], Options::default())?;
        let database =
            scratch::database_at(&scratch::given_url().context("`--against` needs DATABASE_URL")?)?;
        measure(&args, &payload, address, &endpoint, &database).await?
    } else {
        scratch::within(async |scratch| {
            scratch.shared_inbox = args.shared_inbox;
            let (client, source) = scratch.start(&module(&args.module)?).await?;
            let figures = measure(
                &args,
                &payload,
                client.addresses.intake,
                &source.endpoint,
                &scratch.database()?,
            )
            .await?;
            Ok(Figures { peak_memory_bytes: scratch.peak_memory(), ..figures })
        })
        .await?
    };
    if output.json { json_lines([figures]) } else { print(&figures) }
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

async fn measure(
    args: &Bench,
    payload: &str,
    address: SocketAddr,
    endpoint: &Endpoint,
    database: &Database,
) -> anyhow::Result<Figures> {
    let (events, connections) = (args.events.get(), args.connections.get());
    let load = Load::new(payload, endpoint, address)?;
    let mut connection = connect(database).await?;
    let mut rows = count_rows(&mut connection).await?;
    let wanted = rows + i64::from(events);

    let started = Instant::now();
    let mut latencies = load.send(events, connections).await?;
    let (sending, mut grew) = (started.elapsed(), Instant::now());
    let applied = loop {
        let (asked, found) = (Instant::now(), count_rows(&mut connection).await?);
        ensure!(found <= wanted, "there are more rows than events");
        if found == wanted {
            break asked - started;
        } else if found > rows {
            (rows, grew) = (found, asked);
        } else if grew.elapsed() > STALL {
            bail!("{} acknowledged events never became rows", wanted - found);
        }
        // Counting must not take much of the CPU that is being measured.
        tokio::time::sleep(3 * asked.elapsed()).await;
    };

    latencies.sort_unstable();
    let percentile =
        |percent: usize| latencies[(latencies.len() - 1) * percent / 100].as_secs_f64() * 1e3;
    Ok(Figures {
        events,
        connections,
        body_bytes: load.body_bytes(),
        acks_per_second: (f64::from(events) / sending.as_secs_f64()).round(),
        rows_per_second: (f64::from(events) / applied.as_secs_f64()).round(),
        ack_p50_ms: percentile(50),
        ack_p99_ms: percentile(99),
        peak_memory_bytes: None,
    })
}

async fn count_rows(connection: &mut PgConnection) -> anyhow::Result<i64> {
    Ok(sqlx::raw_sql("SELECT count(*) FROM payment_events")
        .fetch_one(connection)
        .await?
        .try_get(0)?)
}

fn print(figures: &Figures) -> anyhow::Result<()> {
    let Figures { events, connections, body_bytes, ack_p50_ms, ack_p99_ms, .. } = figures;
    let row = |label: &str, text: String| [label.to_owned(), text];
    let rows = [
        row(
            "sent",
            format!("{events} events of {body_bytes} bytes, over {connections} connections"),
        ),
        row(
            "acks",
            format!(
                "{} a second; median {ack_p50_ms:.1} ms, p99 {ack_p99_ms:.1} ms",
                figures.acks_per_second
            ),
        ),
        row(
            "rows",
            format!("{} a second, from the first request to the last row", figures.rows_per_second),
        ),
    ];
    table(
        rows.into_iter().chain(
            figures
                .peak_memory_bytes
                .map(|bytes| row("memory", format!("{} at most", ByteSize(bytes)))),
        ),
    )
}
