//! Which module each handler runs.
//!
//! A module goes live only once it has compiled, passed its own `check` with the handler's settings,
//! and been stored. Until then, or if it never does, the old one serves. The latest deploy wins, and
//! survives a restart.

mod candidate;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use candidate::Candidate;
pub use candidate::vet;

use crate::config::{Config, Handler, LiveConfig};
use crate::event::{Moment, Name, Version};
use crate::inbox::{self, Deploy, Inbox, InboxError, Origin};
use crate::runner::{Program, Sandbox};

/// A handler's config and module, which only ever change together.
pub struct Deployed {
    pub config: Arc<Handler>,
    pub program: Program,
}

type Live = BTreeMap<Name, Arc<Deployed>>;

pub struct Deployments {
    config: LiveConfig,
    inbox: Inbox,
    sandbox: Arc<Sandbox>,
    live: ArcSwap<Live>,
    /// Why each handler's last change was refused, if it was.
    refusals: Mutex<HashMap<Name, String>>,
    /// Changes go one at a time, so that the last stored is the last to go live.
    changing: tokio::sync::Mutex<()>,
}

impl Deployments {
    pub fn new(config: LiveConfig, inbox: Inbox, sandbox: Sandbox) -> Self {
        let (live, refusals, changing) = Default::default();
        Self { config, inbox, sandbox: Arc::new(sandbox), live, refusals, changing }
    }

    pub fn live(&self) -> Arc<Live> {
        self.live.load_full()
    }

    pub fn refusal(&self, handler: &str) -> Option<String> {
        self.refusals.lock().get(handler).cloned()
    }

    /// Brings each handler up with its configured module, or else with its latest stored one.
    pub async fn start(&self) -> anyhow::Result<()> {
        let _changing = self.changing.lock().await;
        let mut records = self.inbox.handlers().await?;
        for (name, handler) in &self.config.load_full().handlers {
            let record = records.remove(name).unwrap_or_default();
            let candidate = match (self.configured(handler, &record).await, record.deploys.last()) {
                (Ok(candidate), _) => candidate,
                (Err(error), Some(latest)) if !is_the_inboxs(&error) => {
                    match self.stored(handler, latest.version).await {
                        Ok(candidate) => {
                            self.refuse(name, &error);
                            candidate
                        }
                        Err(later) => {
                            return Err(if is_the_inboxs(&later) { later } else { error });
                        }
                    }
                }
                (Err(error), _) => return Err(error),
            };
            self.go_live(candidate).await?;
        }
        Ok(())
    }

    /// Makes `config` the live one, unless any of its handlers is unfit.
    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        let _changing = self.changing.lock().await;
        let (mut records, mut candidates) = (self.inbox.handlers().await?, Vec::new());
        for (name, handler) in &config.handlers {
            candidates
                .push(self.configured(handler, &records.remove(name).unwrap_or_default()).await?);
        }
        // All that can fail comes first, so that no handler goes ahead of a config that is refused.
        for candidate in &candidates {
            self.store(candidate).await?;
        }
        for candidate in candidates {
            self.swap_in(candidate.deployed);
        }
        let mut live = Live::clone(&self.live());
        live.retain(|name, _| config.handlers.contains_key(name));
        self.live.store(Arc::new(live));
        self.refusals.lock().clear();
        self.config.store(Arc::new(config));
        Ok(())
    }

    pub async fn deploy(&self, handler: &str, wasm: Arc<[u8]>) -> anyhow::Result<Version> {
        let _changing = self.changing.lock().await;
        let handler = self.config.load().handler(handler)?;
        let candidate = self.fit(&handler, wasm, Some(Origin::Command)).await;
        let refusal = "the module was refused, and the old one keeps serving";
        self.conclude(&handler.name, candidate).await.context(refusal)
    }

    /// Makes an earlier module live again: the one whose version starts with `to`, or else the previous.
    pub async fn roll_back(&self, name: &str, to: Option<&str>) -> anyhow::Result<Version> {
        let _changing = self.changing.lock().await;
        let handler = self.config.load().handler(name)?;
        let record = self.inbox.handlers().await?.remove(name).unwrap_or_default();
        let see = format!("see `hookmoor handler list {name}`");
        let version = match to.map(str::to_lowercase) {
            None => record
                .previous_version()
                .with_context(|| format!("`{name}` has no earlier version; {see}"))?,
            Some(start) => {
                let versions = record.deploys.iter().map(|deploy| deploy.version);
                let mut found = versions.filter(|version| version.to_string().starts_with(&start));
                let version = found
                    .next()
                    .with_context(|| format!("`{name}` has no version {start}; {see}"))?;
                ensure!(
                    found.all(|other| other == version),
                    "several versions start with {start}; give more digits"
                );
                version
            }
        };
        let wasm = self.inbox.module(version).await?.into();
        let candidate = self.fit(&handler, wasm, Some(Origin::Rollback)).await;
        let refusal = || format!("version {version} was refused, and the live one keeps serving");
        self.conclude(&handler.name, candidate).await.with_context(refusal)
    }

    async fn conclude(
        &self,
        handler: &Name,
        candidate: anyhow::Result<Candidate>,
    ) -> anyhow::Result<Version> {
        let went_live = async { self.go_live(candidate?).await }.await;
        let version = went_live.inspect_err(|error| self.refuse(handler, error))?;
        self.refusals.lock().remove(handler);
        Ok(version)
    }

    async fn go_live(&self, candidate: Candidate) -> anyhow::Result<Version> {
        self.store(&candidate).await?;
        Ok(self.swap_in(candidate.deployed))
    }

    async fn store(&self, Candidate { deployed, new }: &Candidate) -> inbox::Result<()> {
        let Some((origin, wasm)) = new.clone() else { return Ok(()) };
        let deploy = Deploy { version: deployed.program.module.version, at: Moment::now(), origin };
        self.inbox.record_deploy(deployed.config.name.clone(), deploy, wasm).await
    }

    fn swap_in(&self, deployed: Arc<Deployed>) -> Version {
        let (name, version) = (deployed.config.name.clone(), deployed.program.module.version);
        let mut live = Live::clone(&self.live());
        if live
            .insert(name.clone(), deployed)
            .is_none_or(|old| old.program.module.version != version)
        {
            tracing::info!(handler = &*name, %version, "a module is live");
        }
        self.live.store(Arc::new(live));
        self.inbox.wake(name);
        version
    }

    fn refuse(&self, handler: &Name, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        if self.refusals.lock().insert(handler.clone(), reason.clone()).as_ref() != Some(&reason) {
            let handler = &**handler;
            tracing::error!(handler, reason, "a module was refused, and the old one keeps serving");
        }
    }
}

/// Whether it is the inbox that failed, for now, and not the module.
pub fn is_the_inboxs(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(InboxError::may_pass)
}
