//! A running module. After a call is stopped, the instance must be thrown away.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use wasmtime::{Store, Trap, UpdateDeadline};

use super::host::{Call, Host, Trace};
use super::ticker::{TICK, Ticking};
use super::{Program, backtrace};
use crate::event::Job;
use crate::runner::contract::{self, Outcome, Retry, Webhook};
use crate::runner::postgres::Transaction;
use crate::runner::priority;
use crate::text::{Mend, mend_json};

/// What one call may pass to the host.
const MOST_BYTES_PER_HOST_CALL: usize = 96 << 20;
/// They live in the host's memory, which `memory` does not count.
const MOST_HANDLES: usize = 10_000;

/// A call that runs this long is hogging the CPU, and so is one that runs the second only to be stopped.
const HOGGING: Duration = Duration::from_millis(250);
const WASTING: Duration = Duration::from_millis(20);

pub struct Instance {
    store: Store<Host>,
    guest: Webhook,
    _ticking: Ticking,
}

/// Why a call did not return.
#[derive(Debug, Clone)]
pub enum Stop {
    OutOfTime,
    Trap(String),
}

impl Stop {
    pub fn reason(self, limit: Duration) -> String {
        match self {
            Self::OutOfTime => format!(
                "it ran for over {limit:?}; make it faster, or raise the handler's `timeout`"
            ),
            Self::Trap(reason) => reason,
        }
    }

    fn of(error: &wasmtime::Error, last_words: Option<String>) -> Self {
        match (error.downcast_ref(), last_words) {
            (Some(Trap::Interrupt), _) => Self::OutOfTime,
            (Some(Trap::UnreachableCodeReached), Some(last_words)) => {
                Self::Trap(last_words + &backtrace::lines(error))
            }
            (Some(trap), _) => Self::Trap(format!("{trap}{}", backtrace::lines(error))),
            _ => Self::Trap(error.root_cause().to_string()),
        }
    }
}

pub struct Ran {
    pub result: Result<Outcome, Stop>,
    pub trace: Trace,
    pub transaction: Option<Box<Transaction>>,
}

impl Instance {
    pub async fn new(program: &Program) -> Result<Self, Stop> {
        let ticking = program.module.ticker.keep_going();
        let mut store = Store::new(program.module.linked.engine(), Host::new(program));
        store.limiter(|host| &mut host.memory);
        store.set_hostcall_fuel(MOST_BYTES_PER_HOST_CALL);
        store.set_max_component_handles(MOST_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            if store.data().call.as_ref().is_some_and(|call| call.started.elapsed() > HOGGING) {
                priority::demote();
            }
            let in_time = Instant::now() < store.data().deadline;
            Ok(if in_time { UpdateDeadline::Continue(1) } else { UpdateDeadline::Interrupt })
        });
        let timer = Timer::start(&mut store, program.timeout);
        let guest = timer.over(program.module.linked.instantiate_async(&mut store)).await;
        let last_words = store.data().output.end();
        let guest = guest.map_err(|error| Stop::of(&error, last_words))?;
        Ok(Self { store, guest, _ticking: ticking })
    }

    /// Runs a module's `check`, and returns its reason for refusing.
    pub async fn check(program: &Program) -> Result<(), String> {
        let checked = async {
            let Self { store, guest, .. } = &mut Self::new(program).await?;
            let timer = Timer::start(store, program.timeout);
            let result = timer.over(guest.hookmoor_handler_handler().call_check(&mut *store)).await;
            let last_words = store.data().output.end();
            result.map_err(|error| Stop::of(&error, last_words))
        };
        checked.await.unwrap_or_else(|stop| Err(stop.reason(program.timeout)))
    }

    pub async fn handle(
        &mut self,
        job: &Arc<Job>,
        transaction: Option<Box<Transaction>>,
        limit: Duration,
    ) -> Ran {
        let json = job.request.json(&job.event.content.json);
        let event = contract::Event {
            source: job.event.source.to_string(),
            id: job.event.id.clone(),
            kind: job.event.kind.clone(),
            json: json.as_deref().map(|json| mend_json(json, Mend::LoneSurrogates).into_owned()),
        };
        let trace = Trace { mended: event.json.as_deref() != json.as_deref(), ..Trace::default() };
        let host = self.store.data_mut();
        host.output.begin(job.clone());
        host.open_network(job, limit);
        host.call = Some(Call { job: job.clone(), started: Instant::now(), transaction, trace });

        let timer = Timer::start(&mut self.store, limit);
        let result = timer
            .over(self.guest.hookmoor_handler_handler().call_handle(&mut self.store, &event))
            .await;

        let host = self.store.data_mut();
        let (problem, down) = host.close_network();
        if let Some(problem) = problem.as_ref().filter(|_| down.is_none()) {
            let (event_id, handler) = (job.event.id.as_str(), &*job.delivery.handler);
            tracing::warn!(event_id, handler, reason = problem, "an outside call failed");
        }
        let last_words = host.output.end();
        let Call { started, mut transaction, mut trace, .. } =
            host.call.take().expect("it was put there above");
        if result.is_err() && down.is_none() && started.elapsed() > WASTING {
            priority::demote();
        }
        let mut result = result.map_err(|error| Stop::of(&error, last_words));
        if let (Ok(Outcome::Done), None, Some(tx)) = (&result, &trace.fault, &mut transaction) {
            trace.fault = tx.end_event(trace.ran_sql, trace.queued_rows).await.err();
        }
        // The guest was told only a code.
        if let Some(problem) = problem
            && let Ok(Outcome::Retry(Retry { reason, .. }) | Outcome::Reject(reason))
            | Err(Stop::Trap(reason)) = &mut result
        {
            *reason = format!("{problem}. The handler said: {reason}");
        }
        Ran { result, trace: Trace { down, ..trace }, transaction }
    }
}

/// Epochs stop a guest that computes. This stops one that sleeps in a host call.
struct Timer {
    deadline: Instant,
    in_sql: Arc<AtomicBool>,
}

impl Timer {
    fn start(store: &mut Store<Host>, limit: Duration) -> Self {
        let host = store.data_mut();
        host.deadline = Instant::now() + limit;
        Self { deadline: host.deadline, in_sql: host.in_sql.clone() }
    }

    async fn over<T>(
        mut self,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let mut call = pin!(call);
        loop {
            match tokio::time::timeout_at(self.deadline.into(), &mut call).await {
                Ok(result) => return result,
                // Statements have limits of their own, which can tell a slow one from an outage.
                Err(_) if self.in_sql.load(Ordering::Relaxed) => {
                    self.deadline = Instant::now() + TICK;
                }
                Err(_) => return Err(Trap::Interrupt.into()),
            }
        }
    }
}
