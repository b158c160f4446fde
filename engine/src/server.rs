//! Wires the actors together, runs them, and drains them when told to stop.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use listenfd::ListenFd;
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::admin::{self, Admin, api::Addresses};
use crate::config::{Config, ConfigFile, Fixed, LiveConfig};
use crate::data_dir::write_private;
use crate::dead_letter::DeadLetter;
use crate::deploy::Deployments;
use crate::inbox::{Inbox, InboxError};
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
use crate::{alerts, verifier};

const BACKLOG: i32 = 4_096;
/// A batch still running after this is abandoned, which spends no attempt.
const DRAIN_BATCHES_WITHIN: Duration = Duration::from_secs(5);
const FLUSH_SPANS_WITHIN: Duration = Duration::from_secs(1);
const UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// Runs until SIGTERM or SIGINT. The caller holds the data folder's lock.
pub async fn run(file: ConfigFile) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    raise_open_file_limit();
    let mut engine = Engine::start(file)?;

    let admin = &engine.admin;
    let modules = async {
        loop {
            admin.inbox.until_open().await.map_err(|reason| anyhow!(reason))?;
            match admin.deployments.start().await {
                Err(error) if matches!(error.downcast_ref(), Some(InboxError::Away(_))) => {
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
    let metrics = async {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            admin.series.upkeep();
        }
    };
    let once_for_all_nodes = async || {
        let alerts = alerts::run(&admin.config, &admin.inbox, async || admin.vitals_of_all().await);
        tokio::join!(alerts, admin.sweeper.run(), admin.replayer.run(), admin.upkeep.run());
    };
    let chores = Box::pin(async {
        tokio::join!(
            reloads,
            metrics,
            admin.sweeper.roster.run(),
            admin.keep_watch(),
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

struct Engine {
    supervisor: Supervisor,
    /// A node may have only one of these.
    ingress: Option<Supervised<HttpIngress>>,
    scheduler: Option<Supervised<Scheduler>>,
    intake: Option<SocketAddr>,
    admin: Arc<Admin>,
    exporter: Exporter,
}

impl Engine {
    fn start(file: ConfigFile) -> anyhow::Result<Self> {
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

    async fn drain(mut self) -> anyhow::Result<()> {
        tracing::info!("draining");
        let ((answered, requests), (settled, batches)) = (oneshot::channel(), oneshot::channel());
        self.ingress
            .iter()
            .zip([ingress::Drain(answered)])
            .for_each(|(actor, drain)| actor.tell(drain));
        self.scheduler
            .iter()
            .zip([scheduler::Drain(settled)])
            .for_each(|(actor, drain)| actor.tell(drain));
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

/// The socket that a service manager has passed in, or else a new one.
fn listen(
    inherited: &mut ListenFd,
    index: usize,
    address: SocketAddr,
    key: &str,
) -> anyhow::Result<TcpListener> {
    if let Some(listener) =
        inherited.take_tcp_listener(index).context("an inherited socket is not a TCP listener")?
    {
        return Ok(listener);
    }
    let bind = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG).map(|()| socket.into())
    };
    bind().with_context(|| format!("cannot listen on {address}; free it, or change `{key}`"))
}

/// The usual soft limit of 1,024 is fewer connections than one burst brings.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
