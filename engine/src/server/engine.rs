//! Wires the actors together, and drains them.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use anyhow::Context;
use arc_swap::ArcSwap;
use listenfd::ListenFd;
use tokio::sync::oneshot;

use super::socket::listen;
use crate::admin::{self, Admin, api::Addresses};
use crate::config::{Config, ConfigFile, Fixed, LiveConfig};
use crate::data_dir::write_private;
use crate::dead_letter::DeadLetter;
use crate::deploy::Deployments;
use crate::inbox::Inbox;
use crate::ingress::{self, HttpIngress, Identity};
use crate::nodes::Nodes;
use crate::replay::Replayer;
use crate::roster::Roster;
use crate::runner::{Runner, Sandbox};
use crate::scheduler::{self, Scheduler};
use crate::supervisor::{Supervised, Supervisor};
use crate::sweep::Sweeper;
use crate::telemetry::{Exporter, Series};
use crate::upkeep::Upkeep;
use crate::verifier;

/// A batch still running after this is abandoned, which spends no attempt.
const DRAIN_BATCHES_WITHIN: Duration = Duration::from_secs(5);
const FLUSH_SPANS_WITHIN: Duration = Duration::from_secs(1);

pub struct Engine {
    pub supervisor: Supervisor,
    /// A node may have only one of these.
    ingress: Option<Supervised<HttpIngress>>,
    scheduler: Option<Supervised<Scheduler>>,
    pub intake: Option<SocketAddr>,
    pub admin: Arc<Admin>,
    pub exporter: Exporter,
}

impl Engine {
    pub fn start(file: ConfigFile) -> anyhow::Result<Self> {
        let config: LiveConfig = Arc::new(ArcSwap::from_pointee(file.resolve()?));
        let fixed = config.load().fixed.clone();
        let identity = fixed.tls.as_ref().map(Identity::load).transpose()?.map(Arc::new);
        // Listening comes first, so that senders wait in the backlog instead of being refused.
        let mut inherited = ListenFd::from_env();
        let role = fixed.node.role;
        let listener = role
            .receives()
            .then(|| listen(&mut inherited, 0, fixed.listen, "listen"))
            .transpose()?;
        let admin_listener = listen(&mut inherited, 1, fixed.admin_listen, "admin.listen")?;
        let intake = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let addresses = Addresses {
            intake: intake.unwrap_or(fixed.listen),
            admin: admin_listener.local_addr()?,
        };

        let (supervisor, series) = (Supervisor::default(), Arc::new(Series::install()?));
        let inbox = open_inbox(&config.load(), &supervisor)?;
        let sandbox = Sandbox::new(Some(fixed.data_dir.compiled_modules()))?;
        let here = Arbiter::current();
        let verifier = verifier::Parts {
            config: config.clone(),
            inbox: inbox.clone(),
            fetcher: Arc::default(),
            series: series.clone(),
        };
        let roster = Roster::new(config.clone(), inbox.clone());
        let exporter = Exporter::new(config.clone(), series.clone());
        let for_dead_letter = inbox.clone();
        let admin = Arc::new(Admin {
            token: admin::token(&fixed.data_dir).context("cannot write the admin token")?,
            deployments: Arc::new(Deployments::new(config.clone(), inbox.clone(), sandbox)),
            dead_letter: supervisor
                .start("DeadLetter", &here, move || DeadLetter { inbox: for_dead_letter.clone() }),
            nodes: Nodes::new(inbox.clone()),
            outages: Arc::default(),
            rejections: Arc::default(),
            watch: Arc::default(),
            replayer: Replayer::new(config.clone(), inbox.clone()),
            sweeper: Arc::new(Sweeper::new(verifier.clone(), roster)),
            upkeep: Arc::new(Upkeep::new(config.clone(), inbox.clone())),
            file,
            config: config.clone(),
            inbox: inbox.clone(),
            series: series.clone(),
        });

        admin.nodes.publish(&admin.report(intake));

        let ingress = listener.map(|listener| {
            let parts = ingress::Parts {
                listener: Arc::new(listener),
                identity,
                bodies: Arc::default(),
                draining: Arc::default(),
                rejections: admin.rejections.clone(),
                supervisor: supervisor.clone(),
                verifier,
            };
            supervisor.start("HttpIngress", &here, move || HttpIngress::new(parts.clone()))
        });
        let parts = scheduler::Parts {
            config,
            inbox,
            deployments: admin.deployments.clone(),
            runner: supervisor.start("Runner", &here, Runner::default),
            dead_letter: admin.dead_letter.clone(),
            series,
            outages: admin.outages.clone(),
        };
        let scheduler = role
            .processes()
            .then(|| supervisor.start("Scheduler", &here, move || Scheduler::new(parts.clone())));

        actix::spawn(admin::serve(admin.clone(), admin_listener)?);
        write_private(&fixed.data_dir.addresses(), &serde_json::to_vec(&addresses)?)
            .context("cannot write to the data folder")?;
        tracing::info!(intake = intake.map(display), admin = %addresses.admin, "listening");
        Ok(Self { supervisor, ingress, scheduler, intake, admin, exporter })
    }

    pub async fn drain(mut self) -> anyhow::Result<()> {
        tracing::info!("draining");
        let ((answered, requests), (settled, batches)) = (oneshot::channel(), oneshot::channel());
        // With no such actor, the sender is dropped, which answers at once.
        self.ingress.as_ref().inspect(move |actor| actor.tell(ingress::Drain(answered)));
        self.scheduler.as_ref().inspect(move |actor| actor.tell(scheduler::Drain(settled)));
        if tokio::join!(requests, tokio::time::timeout(DRAIN_BATCHES_WITHIN, batches)).1.is_err() {
            tracing::warn!("a batch was still running; it runs again after the next start");
        }
        let _ = std::fs::remove_file(self.admin.config.load().fixed.data_dir.addresses());
        self.admin.sign_off().await;
        let _ = self.admin.sweeper.roster.save().await;
        self.admin.inbox.close().await?;
        let _ = tokio::time::timeout(FLUSH_SPANS_WITHIN, self.exporter.flush()).await;
        tracing::info!("stopped");
        Ok(())
    }
}

fn open_inbox(config: &Config, supervisor: &Supervisor) -> anyhow::Result<Inbox> {
    let Fixed { data_dir, node, .. } = &config.fixed;
    let Some(database) = &config.inbox else { return Ok(Inbox::in_file(data_dir, supervisor)?) };
    if data_dir.inbox().exists() {
        let file = data_dir.inbox().display().to_string();
        tracing::warn!(
            file,
            "the inbox is in Postgres, so this file is not used; `export` it without [inbox], `import` that, and delete it"
        );
    }
    Ok(Inbox::in_postgres(database.clone(), node.role.processes(), supervisor))
}
