//! Deploys that nobody here has asked for: a file that changes, and another node's.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::Deployments;
use crate::config::ModuleSource;
use crate::event::{Name, Version};
use crate::inbox::InboxError;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const WITH_NO_FILES: Duration = Duration::from_secs(1);
/// A file that is still changing is probably half written.
const STEADY_FOR: Duration = Duration::from_millis(100);
const AFTER_INBOX_ERROR: Duration = Duration::from_secs(1);

impl Deployments {
    /// Deploys modules whose files change. It polls, which also sees renames, symlinks and network mounts.
    pub async fn watch(&self) {
        let mut tried = HashMap::new();
        loop {
            let mut pause = WITH_NO_FILES;
            for (name, handler) in &self.config.load_full().handlers {
                let ModuleSource::File(path) = &handler.module else { continue };
                pause = LOOK_EVERY;
                let Some(seen) = stamp(path).filter(|seen| tried.get(name) != Some(seen)) else {
                    continue;
                };
                tokio::time::sleep(STEADY_FOR).await;
                if stamp(path) != Some(seen) {
                    continue;
                }
                match self.deploy_file(name).await {
                    // That is no fault of the file's, which may never change again.
                    Err(error) if error.is::<InboxError>() => {
                        tokio::time::sleep(AFTER_INBOX_ERROR).await;
                    }
                    // A refusal has been logged, and noted for `status`.
                    _ => drop(tried.insert(name.clone(), seen)),
                }
            }
            tokio::time::sleep(pause).await;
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

    async fn deploy_file(&self, name: &Name) -> anyhow::Result<Version> {
        let _changing = self.changing.lock().await;
        let candidate = async {
            let record = self.inbox.handlers().await?.remove(name).unwrap_or_default();
            self.configured(&self.config.load().handler(name)?, &record).await
        };
        self.conclude(name, candidate.await).await
    }
}

/// It changes whenever the file may have.
fn stamp(path: &Path) -> Option<(u64, u64, i64, i64)> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
