//! Runs the engine and its chores until it is told to stop.

mod engine;
mod socket;

use std::time::Duration;

use anyhow::anyhow;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use engine::Engine;

use crate::config::ConfigFile;
use crate::{alerts, deploy};

const UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// Runs until SIGTERM or SIGINT. The caller holds the data folder's lock.
pub async fn run(file: ConfigFile) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    socket::raise_open_file_limit();
    let data_dir = file.fixed().data_dir;
    data_dir.keep_spare_room();
    let mut engine = Engine::start(file)?;
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!(%error, "cannot tell the service manager that hookmoor is ready");
    }

    let admin = &engine.admin;
    let modules = async {
        loop {
            admin.inbox.until_open().await.map_err(|reason| anyhow!(reason))?;
            match admin.deployments.start().await {
                Err(error) if deploy::is_the_inboxs(&error) => {
                    tokio::time::sleep(UPKEEP_EVERY).await;
                }
                started => break started?,
            }
        }
        tokio::join!(admin.deployments.watch(), admin.deployments.follow());
        Ok(())
    };
    let reloads = async {
        while hangup.recv().await.is_some() {
            // The outcome is logged.
            let _ = admin.reload().await;
        }
    };
    let housekeeping = async {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            admin.series.upkeep();
            data_dir.keep_spare_room();
            // The allocator returns freed memory only while it is in use, so an idle engine would keep it.
            mimalloc::collect(true);
        }
    };
    let once_for_all_nodes = async || {
        let alerts = alerts::run(&admin.config, &admin.inbox, async || admin.vitals_of_all().await);
        tokio::join!(alerts, admin.sweeper.run(), admin.replayer.run(), admin.upkeep.run());
    };
    let chores = Box::pin(async {
        tokio::join!(
            reloads,
            housekeeping,
            admin.sweeper.roster.run(),
            admin.keep_watch(),
            alerts::watch_inbox(&admin.config, &admin.inbox),
            admin.keep_in_touch(engine.intake),
            admin.inbox.while_leading(once_for_all_nodes),
            engine.exporter.run(),
        )
    });
    let ended = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        actor = engine.supervisor.given_up() => Err(anyhow!("{actor} keeps failing, so hookmoor is exiting; its log has the cause")),
        failed = modules => failed,
        _ = chores => Ok(()),
    };
    let drained = engine.drain().await;
    ended.and(drained)
}
