//! Scheduler: decides what runs when, and records what came of it.
//!
//! Its timers are the inbox's queues, so they outlive it. What it keeps in memory is only pace.

mod announce;
mod health;
mod line;
mod settle;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{
    Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture,
};
use tokio::sync::oneshot;

use announce::{announce, blocker};
use health::{Health, lane_id};
pub use health::{Outage, Outages};
use line::Line;
use settle::{Circumstances, settle};

use crate::config::LiveConfig;
use crate::dead_letter::{DeadLetter, Died};
use crate::deploy::{Deployed, Deployments};
use crate::event::{Job, Mark, Moment, Name, State};
use crate::faults;
use crate::inbox::{self, Claim, Inbox, Lease, Settled};
use crate::runner::{Batch, Database, Ending, Report, Runner, Trouble};
use crate::supervisor::Supervised;
use crate::telemetry::Series;

/// How often each thing that blocks deliveries is tried again.
const PROBE_BLOCKERS_EVERY: Duration = Duration::from_secs(2);
const AFTER_INBOX_ERROR: Duration = Duration::from_millis(250);

/// What a Scheduler is built from.
#[derive(Clone)]
pub struct Parts {
    pub config: LiveConfig,
    pub inbox: Inbox,
    pub deployments: Arc<Deployments>,
    pub runner: Supervised<Runner>,
    pub dead_letter: Supervised<DeadLetter>,
    pub series: Arc<Series>,
    pub outages: Outages,
}

pub struct Scheduler {
    parts: Parts,
    lines: HashMap<Name, Line>,
    databases: HashMap<Name, Health>,
    alarm: Option<(Moment, SpawnHandle)>,
    /// When it last read the clock.
    clock: Moment,
    draining: bool,
    drained: Option<oneshot::Sender<()>>,
}

/// A batch that the Runner has.
struct InFlight {
    deployed: Arc<Deployed>,
    lane: usize,
    lease: Lease,
    jobs: Vec<Arc<Job>>,
    started: Instant,
}

impl Actor for Scheduler {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.listen(context);
        context.run_interval(PROBE_BLOCKERS_EVERY, |this, _| this.probe_blockers());
        self.dispatch(context);
    }
}

/// Starts no more batches, and answers once those that are running have been settled.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Drain(pub oneshot::Sender<()>);

impl Handler<Drain> for Scheduler {
    type Result = ();

    fn handle(&mut self, Drain(drained): Drain, context: &mut Context<Self>) {
        (self.draining, self.drained) = (true, Some(drained));
        self.dispatch(context);
    }
}

impl Scheduler {
    pub fn new(parts: Parts) -> Self {
        Self {
            parts,
            lines: HashMap::new(),
            databases: HashMap::new(),
            alarm: None,
            clock: Moment::default(),
            draining: false,
            drained: None,
        }
    }

    /// Runs `work` alongside, then `then` with its result, then looks for more to do.
    fn after<T: 'static>(
        &self,
        context: &mut Context<Self>,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut Self, T, &mut Context<Self>) + 'static,
    ) {
        context.spawn(work.into_actor(self).map(|result, this, context| {
            then(this, result, context);
            this.dispatch(context);
        }));
    }

    fn listen(&self, context: &mut Context<Self>) {
        let inbox = self.parts.inbox.clone();
        self.after(context, async move { inbox.woken().await }, |this, handlers, context| {
            for handler in handlers {
                this.line(&handler).wake(Some(Moment::default()));
            }
            this.listen(context);
        });
    }

    /// Starts every check and claim that is due, and sets the alarm for the next.
    fn dispatch(&mut self, context: &mut Context<Self>) {
        if self.draining {
            if let Some(drained) = self.drained.take_if(|_| self.lines.values().all(Line::is_idle))
            {
                let _ = drained.send(());
            }
            return;
        }
        let (now, mut later) = (self.read_clock(), Vec::new());
        let mut is_due = |at: Option<Moment>| {
            later.extend(at.filter(|&at| at > now));
            at.is_some_and(|at| at <= now)
        };
        for database in self.parts.config.load().databases.values() {
            if is_due(self.health(&database.name).next_check()) {
                self.check(database.clone(), context);
            }
        }
        for (name, deployed) in self.parts.deployments.live().iter() {
            let up = self.health(&deployed.config.database.name).is_up();
            if up && is_due(self.line(name).next_claim(deployed.config.concurrency)) {
                self.claim(deployed.clone(), now, context);
            }
        }

        let Some(next) = later.into_iter().min() else {
            return;
        };
        if self.alarm.is_none_or(|(set_for, _)| next < set_for) {
            let ring = context.run_later(next.since(now), |this, context| {
                this.alarm = None;
                this.dispatch(context);
            });
            if let Some((_, earlier)) = self.alarm.replace((next, ring)) {
                context.cancel_future(earlier);
            }
        }
    }

    fn read_clock(&mut self) -> Moment {
        let now = Moment::now();
        if now < std::mem::replace(&mut self.clock, now) {
            self.lines.values_mut().for_each(Line::forget_waits);
            self.databases.values_mut().for_each(Health::forget_waits);
        }
        now
    }

    fn claim(&mut self, deployed: Arc<Deployed>, now: Moment, context: &mut Context<Self>) {
        let (inbox, handler) = (self.parts.inbox.clone(), deployed.config.name.clone());
        let ask = self.line(&handler).begin_claim(now);
        let claim = async move { inbox.claim(handler, ask).await };
        self.after(context, claim, |this, claim, context| this.run(deployed, claim, context));
    }

    fn run(
        &mut self,
        deployed: Arc<Deployed>,
        claim: inbox::Result<Claim>,
        context: &mut Context<Self>,
    ) {
        let (handler, database, now) =
            (&deployed.config.name, &deployed.config.database, Moment::now());
        let pace = self.line(handler);
        let Claim { lease, jobs, next_due, record } = match claim {
            Ok(claim) => claim,
            Err(error) => {
                tracing::error!(handler = &**handler, %error, "cannot read the handler's queue");
                return pace.end_claim(Some(now + AFTER_INBOX_ERROR), now);
            }
        };
        pace.end_claim(next_due, now);
        pace.blocked = record.blocked > 0 && !record.paused;
        let Some(first) = jobs.first() else { return };
        let loner = matches!(&first.delivery.state, State::Pending(pending) if pending.alone);
        let (lane, take_turns) = (pace.begin_batch(loner, now), pace.is_contended(now));

        let id = lane_id(&self.parts.inbox, handler, &database.name, lane);
        let mark = Mark { lane: id, serial: record.marks.get(&id).copied().unwrap_or(0) };
        let jobs: Vec<_> = jobs.into_iter().map(Arc::new).collect();
        let (program, database) = (deployed.program.clone(), database.clone());
        let batch = Batch { program, database, jobs: jobs.clone(), lane, mark, take_turns };
        let (runner, flight) = (
            self.parts.runner.clone(),
            InFlight { deployed, lane, lease, jobs, started: Instant::now() },
        );
        self.after(context, async move { runner.run(batch).await }, |this, report, _| {
            faults::point("Scheduler");
            this.adjust_pace(&flight, &report);
            this.record(flight, report);
        });
    }

    fn adjust_pace(&mut self, flight: &InFlight, report: &Report) {
        let (config, now) = (&flight.deployed.config, Moment::now());
        let finished =
            report.endings.iter().filter(|&ending| *ending != Ending::Unfinished).count();
        self.line(&config.name).end_batch(
            flight.lane,
            flight.jobs.len(),
            finished,
            report.trouble.as_ref(),
            now,
        );

        let health = self.health(&config.database.name);
        match &report.trouble {
            Some(Trouble::Outage(reason)) => {
                health.batch_failed(now);
                self.publish(&config.database.name, Err(reason.clone()));
            }
            // The check that follows finds what was lost.
            Some(Trouble::Rewound) => health.batch_failed(now),
            _ if report.mark.is_some() => health.batch_committed(),
            _ => {}
        }
    }

    fn record(&self, InFlight { deployed, lease, jobs, started, .. }: InFlight, report: Report) {
        let suspected_of = match &report.trouble {
            _ if jobs.len() > 1 => None,
            Some(Trouble::Outage(reason) | Trouble::Contention(reason)) => Some(reason.as_str()),
            Some(Trouble::Crashed) => Some("the Runner panicked"),
            _ => None,
        };
        let (version, retry) = (deployed.program.module.version, deployed.config.retry);
        let batch = Circumstances {
            now: Moment::now(),
            took: started.elapsed(),
            version,
            retry,
            mark: report.mark,
            suspected_of,
        };

        let (mut deliveries, mut died, mut cleared) =
            (Vec::with_capacity(jobs.len()), Vec::new(), HashSet::new());
        for (job, ending) in jobs.iter().zip(report.endings) {
            let Some(next) = settle(&job.delivery, ending, &batch, fastrand::f64()) else {
                continue;
            };
            announce(&self.parts.series, job, &next, batch.took);
            cleared.extend(
                blocker(&job.delivery)
                    .filter(|&was| blocker(&next) != Some(was))
                    .map(str::to_owned),
            );
            if next.state == State::Dead {
                died.push((job.event.clone(), next.clone()));
            }
            deliveries.push((job.seq, next));
        }
        if deliveries.is_empty() {
            return;
        }

        // If this write fails, they run again and the ledger decides.
        let settled = self.parts.inbox.settle(lease, Settled { deliveries, mark: report.mark });
        let Parts { inbox, dead_letter, .. } = self.parts.clone();
        actix::spawn(async move {
            settled.await?;
            if !died.is_empty() {
                dead_letter.tell(Died(died));
            }
            for blocker in cleared {
                inbox.unblock(deployed.config.name.clone(), Some(blocker)).await?;
            }
            inbox::Result::Ok(())
        });
    }

    fn check(&mut self, database: Arc<Database>, context: &mut Context<Self>) {
        let name = database.name.clone();
        let health = self.health(&name);
        health.begin_check();
        let (epoch, after_outage) = (health.epoch, !health.is_up());
        let config = self.parts.config.load();
        let users = config.handlers.values().filter(|handler| handler.database.name == name);
        let handlers = users.map(|handler| handler.name.clone()).collect();
        let check = health::check(
            self.parts.inbox.clone(),
            self.parts.runner.clone(),
            database,
            handlers,
            after_outage,
        );
        self.after(context, check, move |this, result, _| {
            let health = this.health(&name);
            health.end_check(epoch, result.is_ok(), Moment::now());
            if health.is_up() == result.is_ok() {
                this.publish(&name, result);
            }
        });
    }

    fn publish(&self, database: &Name, state: Result<(), String>) {
        let mut outages = self.parts.outages.lock();
        let outage = outages.entry(database.clone()).or_default();
        let database = &**database;
        match state {
            Ok(()) if outage.take().is_some() => {
                tracing::info!(database, "the database is back, and its handlers resume");
            }
            Ok(()) => {}
            Err(reason) => {
                if outage.as_ref().is_none_or(|outage| outage.reason != reason) {
                    tracing::warn!(
                        database,
                        reason,
                        "the database is away; intake goes on, and its handlers wait"
                    );
                }
                *outage = Some(Outage {
                    since: outage.as_ref().map_or_else(Moment::now, |outage| outage.since),
                    reason,
                });
            }
        }
    }

    fn probe_blockers(&self) {
        for (handler, _) in self.lines.iter().filter(|(_, line)| line.blocked) {
            let (inbox, handler) = (self.parts.inbox.clone(), handler.clone());
            actix::spawn(async move { inbox.unblock(handler, None).await });
        }
    }

    fn line(&mut self, handler: &Name) -> &mut Line {
        self.lines.entry(handler.clone()).or_default()
    }

    fn health(&mut self, database: &Name) -> &mut Health {
        self.databases.entry(database.clone()).or_default()
    }
}
