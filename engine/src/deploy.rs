//! Which module each handler runs.
//!
//! A module goes live only once it has compiled, passed its own `check` with the handler's settings,
//! and been stored. Until then, or if it never does, the old one serves. The latest deploy wins, and
//! survives a restart.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::config::{Config, Handler, LiveConfig, ModuleSource};
use crate::event::{Moment, Name, Version};
use crate::inbox::{Deploy, HandlerRecord, Inbox, Origin};
use crate::runner::{Instance, Module, Program, Sandbox};

const WATCH_EVERY: Duration = Duration::from_millis(100);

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

/// A module that is fit to go live.
struct Candidate {
    deployed: Arc<Deployed>,
    /// Its bytes, unless it is the latest stored already.
    new: Option<(Origin, Arc<[u8]>)>,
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
                (Err(error), Some(latest)) => {
                    let Ok(candidate) = self.stored(handler, latest.version).await else {
                        return Err(error);
                    };
                    self.refuse(name, &error);
                    candidate
                }
                (Err(error), None) => return Err(error),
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
        for candidate in candidates {
            self.go_live(candidate).await?;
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
        self.conclude(
            &handler.name,
            candidate.context("the module was refused, and the old one keeps serving"),
        )
        .await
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
        self.conclude(&handler.name, candidate.with_context(refusal)).await
    }

    /// Deploys modules whose files change. It polls, which also sees renames, symlinks and network mounts.
    pub async fn watch(&self) {
        let (mut previous, mut tried) = (HashMap::new(), HashMap::new());
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            for (name, handler) in &self.config.load_full().handlers {
                let ModuleSource::File(path) = &handler.module else {
                    continue;
                };
                let Ok(file) = fs::metadata(path) else {
                    continue;
                };
                let stamp = Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
                // A file that is still changing is probably half written.
                let steady = previous.insert(name.clone(), stamp).flatten() == stamp;
                if steady && tried.insert(name.clone(), stamp).flatten() != stamp {
                    self.deploy_file(name).await;
                }
            }
        }
    }

    /// Makes live what other nodes deploy.
    pub async fn follow(&self) {
        let (mut changes, mut tried) = (self.inbox.changes(), HashMap::new());
        while self.inbox.is_shared() && changes.changed().await.is_ok() {
            let _changing = self.changing.lock().await;
            for (name, record) in self.inbox.handlers().await.unwrap_or_default() {
                let (Some(live), Some(&latest)) =
                    (self.live().get(&name).cloned(), record.deploys.last())
                else {
                    continue;
                };
                if live.program.module.version != latest.version
                    && tried.get(&name) != Some(&latest)
                    && let Ok(wasm) = self.inbox.module(latest.version).await
                {
                    // A refusal has been logged and noted for `status`.
                    let _ =
                        self.conclude(&name, self.fit(&live.config, wasm.into(), None).await).await;
                    tried.insert(name, latest);
                }
            }
        }
    }

    async fn deploy_file(&self, name: &Name) {
        let _changing = self.changing.lock().await;
        let candidate = async {
            let record = self.inbox.handlers().await?.remove(name).unwrap_or_default();
            self.configured(&self.config.load().handler(name)?, &record).await
        };
        // A refusal has been logged and noted for `status`, and nobody is waiting for an answer.
        let _ = self.conclude(name, candidate.await).await;
    }

    async fn conclude(
        &self,
        handler: &Name,
        candidate: anyhow::Result<Candidate>,
    ) -> anyhow::Result<Version> {
        let version =
            self.go_live(candidate.inspect_err(|error| self.refuse(handler, error))?).await?;
        self.refusals.lock().remove(handler);
        Ok(version)
    }

    /// The config's module if that has changed since it was last deployed, or else the latest deploy.
    async fn configured(
        &self,
        handler: &Arc<Handler>,
        record: &HandlerRecord,
    ) -> anyhow::Result<Candidate> {
        let candidate = async {
            let wasm = match (handler.module.read(), record.deploys.last()) {
                // A node needs no files of its own.
                (Err(_), Some(latest)) if self.inbox.is_shared() => {
                    return self.stored(handler, latest.version).await;
                }
                (wasm, _) => wasm?,
            };
            match record.deploys.last() {
                Some(latest) if record.configured == Some(Version::of(&wasm)) => {
                    self.stored(handler, latest.version).await
                }
                _ => self.fit(handler, wasm, Some(Origin::Config)).await,
            }
        };
        candidate.await.with_context(|| handler.refusal())
    }

    async fn stored(&self, handler: &Arc<Handler>, version: Version) -> anyhow::Result<Candidate> {
        self.fit(handler, self.inbox.module(version).await?.into(), None).await
    }

    async fn fit(
        &self,
        handler: &Arc<Handler>,
        wasm: Arc<[u8]>,
        origin: Option<Origin>,
    ) -> anyhow::Result<Candidate> {
        let version = Version::of(&wasm);
        let live = self.live();
        let compiled = live
            .values()
            .map(|it| &it.program.module)
            .find(|module| module.version == version)
            .cloned();
        let program = vet(self.sandbox.clone(), handler.clone(), wasm.clone(), compiled).await?;
        let deployed = Arc::new(Deployed { config: handler.clone(), program });
        Ok(Candidate { deployed, new: origin.map(|origin| (origin, wasm)) })
    }

    async fn go_live(&self, Candidate { deployed, new }: Candidate) -> anyhow::Result<Version> {
        let (name, version) = (deployed.config.name.clone(), deployed.program.module.version);
        if let Some((origin, wasm)) = new {
            self.inbox
                .record_deploy(name.clone(), Deploy { version, at: Moment::now(), origin }, wasm)
                .await?;
        }
        let mut live = Live::clone(&self.live());
        if live
            .insert(name.clone(), deployed)
            .is_none_or(|old| old.program.module.version != version)
        {
            tracing::info!(handler = &*name, %version, "a module is live");
        }
        self.live.store(Arc::new(live));
        self.inbox.wake(name);
        Ok(version)
    }

    fn refuse(&self, handler: &Name, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        tracing::error!(
            handler = &**handler,
            reason,
            "a module was refused, and the old one keeps serving"
        );
        self.refusals.lock().insert(handler.clone(), reason);
    }
}

/// Compiles a module unless that has been done, and runs its `check` with the handler's settings.
pub async fn vet(
    sandbox: Arc<Sandbox>,
    handler: Arc<Handler>,
    wasm: Arc<[u8]>,
    compiled: Option<Module>,
) -> anyhow::Result<Program> {
    let runtime = tokio::runtime::Handle::current();
    let vet = move || {
        let program = Program {
            handler: handler.name.clone(),
            module: compiled.map_or_else(|| sandbox.compile(&wasm), Ok)?,
            settings: handler.settings.clone(),
            network: handler.network.clone(),
            memory: handler.memory,
            timeout: handler.timeout,
        };
        runtime
            .block_on(Instance::check(&program))
            .map_err(|reason| anyhow!("its check failed: {reason}"))?;
        Ok(program)
    };
    tokio::task::spawn_blocking(vet).await?
}
