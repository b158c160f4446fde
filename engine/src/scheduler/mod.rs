//! Scheduler: decides what runs when, and records what came of it.
//!
//! Its timers are the inbox's queues, so they outlive it. What it keeps in memory is only pace.

mod announce;
mod flight;
mod health;
mod line;
mod outages;
mod settle;
mod target;
mod turns;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{
    Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture,
};
use tokio::sync::oneshot;

use flight::Flight;
use health::Health;
use line::{Limits, Line, Load};
pub use outages::{Outages, Reach};
use turns::{Spacing, has_connection_for};

use crate::config::LiveConfig;
use crate::dead_letter::DeadLetter;
use crate::deploy::{Deployed, Deployments};
use crate::event::{Moment, Name, State};
use crate::faults;
use crate::inbox::{self, Claim, Inbox, InboxError};
use crate::runner::{Database, Ending, Report, Runner, Trouble};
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
    pub outages: Arc<Outages>,
}

pub struct Scheduler {
    parts: Parts,
    lines: HashMap<Name, Line>,
    databases: HashMap<Name, Health>,
    spacing: Spacing,
    alarm: Option<(Moment, SpawnHandle)>,
    /// When it last read the clock.
    clock: Moment,
    draining: bool,
    drained: Option<oneshot::Sender<()>>,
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
            spacing: Spacing::default(),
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
        let config = self.parts.config.load();
        for database in config.databases.values() {
            if is_due(self.health(&database.name).next_check()) {
                self.check(database.clone(), context);
            }
        }
        let (mut due, mut busy) = (Vec::new(), HashMap::<_, usize>::new());
        let handlers = self.parts.deployments.live();
        for (name, deployed) in handlers.iter() {
            let database = deployed.config.database.as_ref().map(|database| &database.name);
            let up = database.is_none_or(|name| self.health(name).is_up());
            let line = self.line(name);
            *busy.entry(database).or_default() += line.lanes_in_use();
            if up && is_due(line.next_claim(Limits::of(&deployed.config))) {
                due.push((line.last_claim(), database, deployed));
            }
        }
        due.sort_by_key(|&(last_claim, ..)| last_claim);
        self.spacing.observe(self.parts.inbox.requests_accepted(), now);
        for (_, database, deployed) in due {
            let (line, busy) =
                (&self.lines[&deployed.config.name], busy.entry(database).or_default());
            let most = database.and_then(|name| config.max_connections.get(name));
            if most.is_some_and(|&most| !has_connection_for(line.lanes_in_use(), *busy, most)) {
                continue;
            }
            if line.gains_by_waiting(Limits::of(&deployed.config)) {
                if !is_due(Some(self.spacing.next_turn())) {
                    continue;
                }
                self.spacing.take_turn(now);
            }
            *busy += 1;
            self.claim(deployed.clone(), now, context);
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
        let ask = self.line(&handler).begin_claim(Limits::of(&deployed.config), now);
        let claim = async move { inbox.claim(handler, ask).await };
        self.after(context, claim, |this, claim, context| this.run(deployed, claim, context));
    }

    fn run(
        &mut self,
        deployed: Arc<Deployed>,
        claim: inbox::Result<Claim>,
        context: &mut Context<Self>,
    ) {
        let (handler, now) = (&deployed.config.name, Moment::now());
        let pace = self.line(handler);
        let Claim { lease, jobs, next_due, record } = match claim {
            Ok(claim) => claim,
            Err(error) => {
                if !matches!(error, InboxError::Closed) {
                    tracing::error!(handler = &**handler, %error, "cannot read the handler's queue");
                }
                return pace.end_claim(Some(now + AFTER_INBOX_ERROR), now);
            }
        };
        pace.end_claim(next_due, now);
        pace.blocked = record.blocked > 0 && !record.paused;
        let (Some(first), Some(last)) = (jobs.first(), jobs.last()) else { return };
        let loner = matches!(&first.delivery.state, State::Pending(pending) if pending.alone);
        let load = Load { jobs: jobs.len(), loner, last_request_bytes: last.request.size() };
        let lane = pace.begin_batch(Limits::of(&deployed.config), load, now);

        let jobs = jobs.into_iter().map(Arc::new).collect();
        let flight = Flight { deployed, lane, lease, jobs, started: Instant::now() };
        let batch = flight.batch(
            &self.parts.inbox,
            &record,
            &self.lines[&flight.deployed.config.name],
            now,
        );
        let runner = self.parts.runner.clone();
        self.after(context, async move { runner.run(batch).await }, |this, report, _| {
            faults::point("Scheduler");
            this.adjust_pace(&flight, &report);
            flight.land(report, &this.parts);
        });
    }

    fn adjust_pace(&mut self, flight: &Flight, report: &Report) {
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

        if let Some(Trouble::TargetDown(down)) = &report.trouble {
            self.parts.outages.note_target(&config.name, Err(down.reason.clone()));
        } else if self.line(&config.name).target.works() {
            self.parts.outages.note_target(&config.name, Ok(()));
        }

        let Some(database) = &config.database else { return };
        let health = self.health(&database.name);
        match &report.trouble {
            Some(Trouble::Outage(reason)) => {
                health.batch_failed(now);
                self.parts.outages.note(&database.name, Err(reason.clone()));
            }
            // The check that follows finds what was lost.
            Some(Trouble::Rewound) => health.batch_failed(now),
            _ if report.mark.is_some() => health.batch_committed(),
            _ => {}
        }
    }

    fn check(&mut self, database: Arc<Database>, context: &mut Context<Self>) {
        let name = database.name.clone();
        let health = self.health(&name);
        health.begin_check();
        let (epoch, after_outage) = (health.epoch, !health.is_up());
        let config = self.parts.config.load();
        let users = config
            .handlers
            .values()
            .filter(|handler| handler.database.as_ref().is_some_and(|it| it.name == name));
        let handlers = users.map(|handler| handler.name.clone()).collect();
        let check = health::check(
            self.parts.inbox.clone(),
            self.parts.runner.clone(),
            database,
            handlers,
            after_outage,
        );
        self.after(context, check, move |this, result, _| {
            let (health, now) = (this.health(&name), Moment::now());
            // The inbox's trouble says nothing of the database.
            let Ok(result) = result else { return health.postpone_check(now + AFTER_INBOX_ERROR) };
            health.end_check(epoch, result.is_ok(), now);
            if health.is_up() == result.is_ok() {
                this.parts.outages.note(&name, result);
            }
        });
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
