//! How long work tells its caller of its progress, and learns that the caller has gone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::ToSchema;

const SHOWN_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = UpkeepProgress)]
pub struct Progress {
    pub doing: String,
    pub done: u64,
    pub total: u64,
}

/// A line of the answer. The last has the result.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = UpkeepUpdate)]
pub enum Update<T> {
    Progress(Progress),
    Result(T),
}

/// The default has no caller, and is never cancelled.
#[derive(Clone, Default)]
pub struct Watcher {
    caller: Option<mpsc::Sender<Progress>>,
    cancellable: bool,
    last_shown: Arc<Mutex<Option<Instant>>>,
}

impl Watcher {
    /// Fails if the work should stop.
    pub fn report(&self, doing: &str, done: u64, total: u64) -> anyhow::Result<()> {
        let Some(caller) = &self.caller else { return Ok(()) };
        ensure!(!(self.cancellable && caller.is_closed()), "it was cancelled");
        let mut last_shown = self.last_shown.lock();
        if last_shown.is_none_or(|at| at.elapsed() >= SHOWN_EVERY) {
            *last_shown = Some(Instant::now());
            // A slow reader misses some.
            let _ = caller.try_send(Progress { doing: doing.into(), done: done.min(total), total });
        }
        Ok(())
    }

    /// For work that must not be left half done.
    pub(super) fn to_the_end(&self) -> Self {
        Self { cancellable: false, ..self.clone() }
    }
}

/// Starts `work`, which outlives the stream so that it can stop in good order.
pub fn watched<T: 'static, F: Future<Output = anyhow::Result<T>> + 'static>(
    work: impl FnOnce(Watcher) -> F,
) -> impl Stream<Item = anyhow::Result<Update<T>>> {
    let (caller, progress) = mpsc::channel(4);
    let watcher = Watcher { caller: Some(caller), cancellable: true, ..Watcher::default() };
    stream::unfold(Some((progress, actix::spawn(work(watcher)))), async |running| {
        let (mut progress, work) = running?;
        match progress.recv().await {
            Some(latest) => Some((Ok(Update::Progress(latest)), Some((progress, work)))),
            None => Some((work.await.map_err(Into::into).flatten().map(Update::Result), None)),
        }
    })
}
