//! `replay`.

use std::time::Duration;

use anyhow::{Context, bail};

use super::output::{Output, count, word};
use super::scratch::interrupted;
use crate::admin::Client;
use crate::admin::replays::{Order, Plan, Replay, ReplayState};

const LOOK_EVERY: Duration = Duration::from_millis(40);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run stored events again, done ones included, or through a handler that is new
    #[command(
        after_help = "Example: hookmoor replay --handler payments --since 2h --rate 100/s\n\n\
                            Each event takes effect once more. To run only dead deliveries, use `retry`."
    )]
    Replay(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    order: Order,
    /// Return once it has started, instead of when it has finished
    #[arg(long)]
    detach: bool,
    /// List running and recent replays
    #[arg(long, conflicts_with_all = ["Order", "detach", "cancel"])]
    list: bool,
    /// Stop a replay, as Ctrl-C does
    #[arg(long, value_name = "REPLAY", conflicts_with_all = ["Order", "detach"])]
    cancel: Option<u32>,
}

pub async fn run(
    Command::Replay(args): Command,
    client: &Client,
    output: Output,
) -> anyhow::Result<()> {
    if args.list {
        return list(&client.get::<Vec<Replay>>("replays", &()).await?, output);
    }
    if let Some(id) = args.cancel {
        return cancel(client, id, output).await;
    }
    let asks = output.would_ask() && !args.order.dry_run;
    if asks {
        let plans: Vec<Plan> =
            client.post("replays", &Order { dry_run: true, ..args.order.clone() }).await?;
        if announce(&plans, output)? == 0 {
            return Ok(());
        }
        output.confirm("Each takes effect once more. Replay them?")?;
    }
    let plans: Vec<Plan> = client.post("replays", &args.order).await?;
    let stopped = interrupted()?;
    if !asks {
        announce(&plans, output)?;
    }
    let Some(id) = plans.iter().find_map(|plan| plan.replay) else { return Ok(()) };
    if args.detach {
        return output.note(format!("replay {id} is running; see `hookmoor replay --list`"));
    }
    tokio::select! {
        watched = watch(client, id, &plans, output) => watched,
        () = stopped => {
            cancel(client, id, output).await?;
            bail!("replay {id} was cancelled")
        }
    }
}

/// Returns how many events they hold.
fn announce(plans: &[Plan], output: Output) -> anyhow::Result<u64> {
    let total = plans.iter().map(|plan| plan.events).sum();
    for plan in
        plans.iter().filter(|plan| plans.len() == 1 || plan.events + plan.pending + plan.gone > 0)
    {
        let left_out = [(plan.pending, "still pending"), (plan.gone, "with no stored body")];
        let left_out = left_out
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(number, why)| format!(", leaving out {number} {why}"));
        let events = count(plan.events, "event", "events");
        output.say(
            plan,
            format!("{}: {events} to replay{}", plan.handler, left_out.collect::<String>()),
        )?;
    }
    if total == 0 && plans.len() != 1 {
        output.note("nothing to replay")?;
    }
    Ok(total)
}

async fn watch(client: &Client, id: u32, plans: &[Plan], output: Output) -> anyhow::Result<()> {
    let bar = output.progress("replaying", plans.iter().map(|plan| plan.events).sum());
    loop {
        let mut replays: Vec<Replay> = client.get("replays", &()).await.with_context(|| {
            format!("replay {id} goes on when hookmoor is back; see `hookmoor replay --list`")
        })?;
        replays.retain(|replay| replay.replay == id);
        bar.set_position(replays.iter().map(|replay| replay.ran).sum());
        if replays.iter().all(|replay| replay.state != ReplayState::Running) {
            drop(bar);
            conclude(&replays, output)?;
            if replays.iter().any(|replay| replay.state == ReplayState::Cancelled) {
                bail!("replay {id} was cancelled");
            }
            return Ok(());
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn cancel(client: &Client, id: u32, output: Output) -> anyhow::Result<()> {
    conclude(&client.post::<Vec<Replay>>(&format!("replays/{id}/cancel"), &()).await?, output)
}

fn conclude(replays: &[Replay], output: Output) -> anyhow::Result<()> {
    for replay in replays {
        let Replay { handler, ran, failed, total, state, .. } = replay;
        let ran = match state {
            ReplayState::Cancelled => format!("cancelled after {ran} of {total}"),
            _ => format!("replayed {}", count(*ran, "event", "events")),
        };
        let failed = match failed {
            0 => String::new(),
            _ => format!("; {failed} did not get through at once, see `hookmoor status`"),
        };
        output.say(replay, format!("{handler}: {ran}{failed}"))?;
    }
    Ok(())
}

fn list(replays: &[Replay], output: Output) -> anyhow::Result<()> {
    let row = |it: &Replay| {
        [
            it.replay.to_string(),
            it.started_at.to_string(),
            it.handler.to_string(),
            word(it.state),
            format!("{} of {}", it.ran, it.total),
            it.failed.to_string(),
        ]
    };
    output.list(
        replays,
        ["REPLAY", "STARTED", "HANDLER", "STATE", "RAN", "FAILED"],
        row,
        "no replays",
    )
}
