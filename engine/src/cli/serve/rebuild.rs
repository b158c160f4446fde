//! Keeps handlers' projects built while `dev` runs. The engine swaps in whatever a build writes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::config::ConfigFile;
use crate::toolchain::{Project, Sources};

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct Rebuilder {
    file: ConfigFile,
    /// Each project's sources when its last build began.
    tried: HashMap<PathBuf, Sources>,
}

impl Rebuilder {
    /// Builds the modules that do not exist, since the engine cannot start without them.
    pub async fn start(file: ConfigFile) -> anyhow::Result<Self> {
        let mut rebuilder = Self { file, tried: HashMap::new() };
        for project in rebuilder.projects().into_iter().filter(|it| !it.module().exists()) {
            (rebuilder.build(&project).await)
                .with_context(|| format!("cannot build {}", project.folder.display()))?;
        }
        Ok(rebuilder)
    }

    pub async fn watch(mut self) -> Infallible {
        let mut previous = HashMap::new();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            // A handler that is being added then has its module by the time of the reload.
            if let Ok(file) = self.file.reread() {
                self.file = file;
            }
            for project in self.projects() {
                let sources = project.sources();
                // An editor may still be writing.
                let steady = previous.insert(project.folder.clone(), sources) == Some(sources);
                if steady
                    && self.is_stale(&project, sources)
                    && let Err(error) = self.build(&project).await
                {
                    let (folder, reason) = (project.folder.display(), format!("{error:#}"));
                    tracing::error!(%folder, reason, "the build failed, and the old module keeps serving");
                }
            }
        }
    }

    fn projects(&self) -> Vec<Project> {
        self.file.module_files().iter().filter_map(|module| Project::of_module(module)).collect()
    }

    fn is_stale(&mut self, project: &Project, sources: Sources) -> bool {
        if let Some(tried) = self.tried.get(&project.folder) {
            return *tried != sources;
        }
        self.tried.insert(project.folder.clone(), sources);
        project.is_stale()
    }

    async fn build(&mut self, project: &Project) -> anyhow::Result<()> {
        self.tried.insert(project.folder.clone(), project.sources());
        let (folder, started) = (project.folder.display(), Instant::now());
        tracing::info!(%folder, "building");
        project.build().await?;
        tracing::info!(%folder, took = format!("{:.1?}", started.elapsed()), "built");
        Ok(())
    }
}
