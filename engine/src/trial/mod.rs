//! Trials: running a module on events without committing, to see what it would do.
//!
//! A test shows one module's writes, and a rehearsal compares two modules'. The runner's `Stage` does
//! the running. This decides what to run, and what the results mean.

mod compare;
mod printed;
mod rehearsal;
mod report;
mod test;

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::{Stream, stream};
use tokio::sync::mpsc;

pub use rehearsal::rehearse;
pub use report::{Check, Finding, Line, Rehearsed, RowDifference, Run, Verdict};
pub use test::{Checks, test};

use crate::event::{Attempt, Delivery, Event, Job, Moment, Name, Outcome, Request, Version};
use crate::runner::{Fault, Take};

/// An event to run.
pub struct Case {
    pub event: Event,
    pub request: Arc<Request>,
    /// The fixture that it came from.
    pub file: Option<String>,
}

/// Takes a trial's lines. It is never waited for inside a transaction.
pub struct Reporter(mpsc::Sender<anyhow::Result<Line>>);

impl Reporter {
    async fn say(&self, line: Line) {
        // The trial is about to be dropped if nobody is listening.
        let _ = self.0.send(Ok(line)).await;
    }
}

/// Runs a trial on a thread of its own, as a lane would, until it ends or the stream is dropped.
pub fn start(
    trial: impl AsyncFnOnce(&Reporter) -> anyhow::Result<()> + Send + 'static,
) -> std::io::Result<impl Stream<Item = anyhow::Result<Line>>> {
    let (sender, receiver) = mpsc::channel(16);
    let reporter = Reporter(sender);
    let run = move || {
        // The worker is for the stage's guard.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let _printed = printed::collect();
        let ended = runtime.map_err(Into::into).and_then(|runtime| {
            runtime.block_on(async {
                tokio::select! { ended = trial(&reporter) => ended, () = reporter.0.closed() => Ok(()) }
            })
        });
        let _ = reporter.0.blocking_send(ended.map(|()| Line::End));
    };
    std::thread::Builder::new().name("trial".into()).spawn(run)?;
    Ok(stream::try_unfold(receiver, async |mut receiver| {
        match receiver.recv().await.ok_or_else(|| anyhow!("the trial panicked"))?? {
            Line::End => Ok(None),
            line => Ok(Some((line, receiver))),
        }
    }))
}

impl Case {
    async fn run(
        &self,
        take: &mut Take<'_>,
        handler: &Name,
        attempt: u32,
        received_at: Moment,
    ) -> Result<Run, Fault> {
        let mut delivery = Delivery::new(handler.clone());
        delivery.attempts.extend((attempt > 1).then(|| Attempt {
            number: attempt - 1,
            at: received_at,
            micros: 0,
            version: Version([0; 8]),
            outcome: Outcome::Failed,
            detail: String::new(),
        }));
        let event = Event { received_at, ..self.event.clone() };
        let job = Job { seq: 0, event, delivery, request: self.request.clone() };
        let acted = take.act(&Arc::new(job)).await;
        let printed = printed::take();
        Ok(Run::new(self, attempt, acted?, printed))
    }

    pub fn name(&self) -> String {
        self.file.clone().unwrap_or_else(|| self.event.id.clone())
    }
}
