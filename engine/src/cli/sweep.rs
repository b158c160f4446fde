//! `sweep`.

use anyhow::ensure;
use indicatif::ProgressBar;
use reqwest::Method;

use crate::admin::Client;
use crate::admin::sweep::{Order, Report};
use crate::cli::output::{Output, count};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Ask Stripe and GitHub for the events that never arrived, and store them
    #[command(after_help = "Example: hookmoor sweep stripe --since 3d --dry-run")]
    Sweep(Order),
}

pub async fn run(
    Command::Sweep(order): Command,
    client: &Client,
    output: Output,
) -> anyhow::Result<()> {
    let mut lines =
        client.lines::<Report>(client.request(Method::POST, "sweeps").json(&order)).await?;
    let spinner = if output.json { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    let mut failed = 0;
    while let Some(report) = lines.next().await? {
        if report.finished_at.is_none() {
            spinner.set_message(format!("{}: {} listed", report.source, report.listed));
            continue;
        }
        failed += u64::from(report.problem.is_some());
        spinner.set_message("");
        spinner.suspend(|| print(&report, output))?;
    }
    spinner.finish_and_clear();
    ensure!(
        failed == 0,
        "{} stopped early; the next covers the same time again",
        count(failed, "sweep", "sweeps")
    );
    Ok(())
}

fn print(report: &Report, output: Output) -> anyhow::Result<()> {
    let Report { source, from, until, listed, known, recovered, ids, .. } = report;
    let verb = if report.dry_run { "would be recovered" } else { "recovered" };
    let mut counts = vec![format!("{recovered} {verb}"), format!("{known} already stored")];
    let others = [
        (report.unwanted, "of types that are not swept"),
        (report.unavailable, "with no payload left"),
    ];
    counts.extend(
        others
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, what)| format!("{number} {what}")),
    );
    let listed = count(*listed, "event", "events");
    output
        .say(report, format!("{source}: {listed} from {from} to {until}: {}", counts.join(", ")))?;
    for id in ids {
        output.note(format!("  {id}"))?;
    }
    if *recovered > ids.len() as u64 {
        output.note(format!("  and {} more", recovered - ids.len() as u64))?;
    }
    report
        .problem
        .as_ref()
        .map_or(Ok(()), |problem| output.note(format!("  stopped early: {problem}")))
}
