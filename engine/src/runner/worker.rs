//! A worker: a thread and a connection that run batches, one after another.
//!
//! With a thread for each running batch, the kernel shares the CPU out, so a handler that loops slows
//! no other's I/O. A database's handlers share its workers, since no batch leaves anything in a session.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::postgres::{BEYOND_HORIZON, Connection, is_beyond_horizon};
use super::report::{Batch, Ending, Report, Trouble};
use super::sandbox::{Instance, Ran};
use super::{batch, priority};
use crate::event::{Moment, Name};
use crate::faults;

/// An idle worker gives its thread and its connection back after this long.
const IDLE: Duration = Duration::from_secs(30);

pub type Work = (Batch, oneshot::Sender<Report>);

/// One database's workers. They are never more than the batches that have run at once.
#[derive(Default)]
pub struct Crew(Vec<Worker>);

/// It ends once this is dropped and its work is done.
struct Worker {
    work: mpsc::UnboundedSender<Work>,
    state: Arc<Mutex<State>>,
}

#[derive(PartialEq)]
enum State {
    Busy,
    Idle,
    /// Its thread has a low priority, through this handler's fault.
    IdleFor(Name),
}

impl Crew {
    /// To the first that will do, so that the others can expire.
    pub fn assign(&mut self, mut work: Work) -> io::Result<()> {
        let its_own = State::IdleFor(work.0.program.handler.clone());
        loop {
            self.0.retain(|worker| !worker.work.is_closed());
            let first = |wanted: &State| self.0.iter().position(|it| *it.state.lock() == *wanted);
            let at = first(&its_own).or_else(|| first(&State::Idle));
            let at = at.map_or_else(|| self.hire(), Ok)?;
            let worker = &self.0[at];
            *worker.state.lock() = State::Busy;
            match worker.work.send(work) {
                Ok(()) => return Ok(()),
                Err(refused) => work = refused.0,
            }
        }
    }

    fn hire(&mut self) -> io::Result<usize> {
        if let Some(demoted) = self.0.iter().position(|it| *it.state.lock() != State::Busy) {
            self.0.remove(demoted);
        }
        let ((work, receiver), state) =
            (mpsc::unbounded_channel(), Arc::new(Mutex::new(State::Idle)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let its_state = state.clone();
        let thread = std::thread::Builder::new().name("worker".into());
        thread.spawn(move || runtime.block_on(serve(receiver, its_state)))?;
        self.0.push(Worker { work, state });
        Ok(self.0.len() - 1)
    }
}

async fn serve(mut work: mpsc::UnboundedReceiver<Work>, state: Arc<Mutex<State>>) {
    let mut connection = None;
    loop {
        match tokio::time::timeout(IDLE, work.recv()).await {
            Ok(Some((batch, reply))) => {
                let report = run(&batch, &mut connection).await;
                if priority::deserves_restoring() {
                    work.close();
                }
                let demoted_by = priority::is_demoted().then(|| batch.program.handler.clone());
                *state.lock() = demoted_by.map_or(State::Idle, State::IdleFor);
                drop(reply.send(report));
            }
            Ok(None) => break,
            // Work may slip in before it closes, so the loop goes on until there is none.
            Err(_) => work.close(),
        }
    }
    if let Some(connection) = connection {
        connection.close().await;
    }
}

async fn run(batch: &Batch, kept: &mut Option<Connection>) -> Report {
    faults::point("worker");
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
        None => match database.connect("handlers").await {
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
