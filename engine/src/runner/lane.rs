//! A lane: a thread and a connection that run one handler's batches, one after another.
//!
//! With a thread each, the kernel shares the CPU out, so a handler that loops slows no other's I/O.

use std::io;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::postgres::{BEYOND_HORIZON, Connection, is_beyond_horizon};
use super::report::{Batch, Ending, Report, Trouble};
use super::sandbox::{Instance, Ran};
use super::{batch, priority};
use crate::event::Moment;
use crate::faults;

/// An idle lane gives its thread and its connection back after this long.
const IDLE: Duration = Duration::from_secs(30);

pub type Work = (Batch, oneshot::Sender<Report>);

/// The lane ends once this is dropped and its work is done.
pub struct Lane(mpsc::UnboundedSender<Work>);

impl Lane {
    pub fn start() -> io::Result<Self> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new()
            .name("lane".into())
            .spawn(move || runtime.block_on(serve(receiver)))?;
        Ok(Self(sender))
    }

    /// Gives the work back if the lane has ended.
    pub fn offer(&self, work: Work) -> Option<Work> {
        self.0.send(work).err().map(|refused| refused.0)
    }
}

async fn serve(mut work: mpsc::UnboundedReceiver<Work>) {
    let mut connection = None;
    loop {
        match tokio::time::timeout(IDLE, work.recv()).await {
            Ok(Some((batch, reply))) => drop(reply.send(run(&batch, &mut connection).await)),
            Ok(None) => break,
            // Work may slip in before it closes, so the loop goes on until there is none.
            Err(_) => work.close(),
        }
        if priority::deserves_restoring() {
            work.close();
        }
    }
    if let Some(connection) = connection {
        connection.close().await;
    }
}

async fn run(batch: &Batch, kept: &mut Option<Connection>) -> Report {
    faults::point("lane");
    let Some(database) = &batch.database else {
        return run_without_database(batch).await;
    };
    let now = Moment::now();
    if batch.jobs.iter().any(|job| is_beyond_horizon(job, now)) {
        // The others run in the next batch.
        let endings = batch.jobs.iter().map(|job| {
            if is_beyond_horizon(job, now) {
                Ending::Rejected(BEYOND_HORIZON.into())
            } else {
                Ending::Unfinished
            }
        });
        return Report { endings: endings.collect(), mark: None, trouble: None };
    }
    let connection = match kept.take().filter(|connection| connection.serves(database)) {
        Some(connection) => connection,
        None => match database.connect(&batch.program.handler).await {
            Ok(connection) => connection,
            Err(fault) => {
                return Report::interrupted(batch.jobs.len(), Trouble::Outage(fault.to_string()));
            }
        },
    };
    let (report, connection) = batch::run(batch, connection).await;
    *kept = Some(connection).filter(|connection| connection.serves(database));
    report
}

/// Such a handler gets one event at a time. With no ledger, the inbox alone says that it has run.
async fn run_without_database(batch: &Batch) -> Report {
    let (program, job) = (&batch.program, &batch.jobs[0]);
    let (result, down) = match Instance::new(program).await {
        Ok(mut instance) => {
            let Ran { result, trace, .. } = instance.handle(job, None, program.timeout).await;
            (result.map(|outcome| Ending::of(outcome, trace.mended)), trace.down)
        }
        Err(stop) => (Err(stop), None),
    };
    let ending = result.unwrap_or_else(|stop| Ending::stopped(stop, program.timeout));
    match batch.excuse(&ending, down) {
        Some(trouble) => Report::interrupted(1, trouble),
        None => Report { endings: vec![ending], mark: None, trouble: None },
    }
}
