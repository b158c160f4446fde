//! Finding the module that a handler should run, and proving it fit.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use super::{Deployed, Deployments};
use crate::config::Handler;
use crate::event::Version;
use crate::inbox::{HandlerRecord, Origin};
use crate::runner::{Instance, Module, Program, Sandbox};

/// A module that is fit to go live.
pub struct Candidate {
    pub deployed: Arc<Deployed>,
    /// Its bytes, unless it is the latest stored already.
    pub new: Option<(Origin, Arc<[u8]>)>,
}

impl Deployments {
    /// The config's module if that has changed since it was last deployed, or else the latest deploy.
    pub(super) async fn configured(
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

    pub(super) async fn stored(
        &self,
        handler: &Arc<Handler>,
        version: Version,
    ) -> anyhow::Result<Candidate> {
        self.fit(handler, self.inbox.module(version).await?.into(), None).await
    }

    pub(super) async fn fit(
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
