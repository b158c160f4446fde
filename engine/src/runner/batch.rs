//! Runs a batch in one transaction, so that each event ends as it would have on its own.
//!
//! Events run in spans, with a savepoint between. A span that goes wrong is taken back and run again
//! in pieces, until the culprit is at the head of one, in a fresh instance. Only there does a trap or
//! an SQL error count against it.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::contract::Outcome;
use super::order::Order;
use super::postgres::{Claim, Class, Connection, Entry, Fault, Terms, Transaction};
use super::report::{Batch, Ending, Report, Trouble};
use super::sandbox::{Instance, Ran, Stop};
use crate::event::Mark;
use crate::faults;

/// After this a batch commits what it has, so that rows are not locked for long.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// What an event may take while others wait for it. One that needs more gets a batch to itself.
const SHARED_TIME: Duration = Duration::from_secs(1);
const SHARED_LOCK_WAIT: Duration = Duration::from_millis(100);
const LONE_LOCK_WAIT: Duration = Duration::from_secs(1);
/// Queued rows are sent once they hold this much.
const SPAN_BYTES: usize = 4 << 20;
/// How many pieces a span with a bad row is cut into. Measured: halving is slower when many are bad.
const PIECES: usize = 16;

pub async fn run(batch: &Batch, connection: Connection) -> (Report, Connection) {
    let mut run = Run::new(batch, connection);
    let committed = run.transact().await;
    let alone = batch.jobs.len() == 1;
    let mut report = match committed {
        Ok(mark) => {
            let unfinished = run.endings.contains(&Ending::Unfinished);
            Report { endings: run.endings, mark, trouble: unfinished.then_some(Trouble::TooLong) }
        }
        Err(Abort::Trouble(trouble)) => Report::interrupted(batch.jobs.len(), trouble),
        Err(Abort::Lost { fault, suspects }) => {
            let mut endings = vec![Ending::Unfinished; batch.jobs.len()];
            for suspect in suspects {
                endings[suspect] =
                    if alone { Ending::blame(&fault, true) } else { Ending::RunAlone };
            }
            Report { endings, mark: None, trouble: None }
        }
    };
    run.order.keep_ahead_of_loners(&mut report.endings);
    let transaction = run.transaction.expect("only a call borrows it");
    let connection = transaction.end(report.mark.is_some()).await;
    (report, connection)
}

/// Why nothing could be committed.
enum Abort {
    Trouble(Trouble),
    /// One of the suspects took the whole transaction down, as a deferred constraint does.
    Lost {
        fault: Fault,
        suspects: Vec<usize>,
    },
}

impl From<Fault> for Abort {
    fn from(fault: Fault) -> Self {
        Self::Trouble(match fault.class {
            Class::Contention => Trouble::Contention(fault.to_string()),
            _ if fault.is_rewound() => Trouble::Rewound,
            _ => Trouble::Outage(fault.to_string()),
        })
    }
}

/// An ending that spoils the span it came in.
struct Setback {
    ending: Ending,
    /// Earlier events in the instance may be the cause, so it counts only in a fresh one.
    needs_proof: bool,
}

struct Run<'a> {
    batch: &'a Batch,
    terms: Terms,
    order: Order,
    started: Instant,
    /// Lent to the instance during a call.
    transaction: Option<Box<Transaction>>,
    /// None until an event needs it, so one that exists has been used.
    instance: Option<Instance>,
    /// The jobs whose claims we won. Spans are ranges of this.
    ours: Vec<usize>,
    /// The last runs next.
    spans: Vec<Range<usize>>,
    endings: Vec<Ending>,
}

impl<'a> Run<'a> {
    fn new(batch: &'a Batch, connection: Connection) -> Self {
        let (statement_limit, lock_limit) = match batch.jobs.len() {
            1 => (batch.program.timeout, LONE_LOCK_WAIT),
            _ => (batch.program.timeout.min(SHARED_TIME), SHARED_LOCK_WAIT),
        };
        Self {
            batch,
            // A wait for a lock must end first, or it would look like a slow statement.
            terms: Terms {
                statement_limit,
                lock_limit: lock_limit.min(statement_limit / 2),
                take_turns: batch.take_turns,
            },
            order: Order::of(&batch.jobs),
            started: Instant::now(),
            transaction: Some(Box::new(Transaction::new(connection))),
            instance: None,
            ours: Vec::new(),
            spans: Vec::new(),
            endings: vec![Ending::AlreadyApplied; batch.jobs.len()],
        }
    }

    async fn transact(&mut self) -> Result<Option<Mark>, Abort> {
        let Batch { jobs, program, mark, .. } = self.batch;
        let entries: Vec<Entry> = (jobs.iter())
            .map(|job| Entry {
                key: job.event.ledger_key(&program.handler),
                generation: job.delivery.generation,
            })
            .collect();
        let (claim, terms) = (
            Claim { handler: program.handler.clone(), entries: entries.clone(), after: *mark },
            self.terms,
        );
        let won = match &entries[..] {
            [entry] if program.network.is_granted() && !self.tx().has_applied(*entry).await? => {
                self.tx().open_later(claim, terms);
                vec![true]
            }
            _ => self.tx().open(&claim, terms).await?,
        };

        self.started = Instant::now();
        self.ours = (0..jobs.len()).filter(|&job| won[job]).collect();
        self.forget(0..self.ours.len());
        self.spans.push(0..self.ours.len());
        while let Some(span) = self.spans.pop() {
            if self.must_stop() {
                break;
            }
            self.tx().keep().await?;
            self.run_span(span).await?;
        }

        if !self.endings.iter().any(Ending::is_applied) {
            return Ok(None);
        }
        let (applied, unapplied): (Vec<usize>, Vec<usize>) =
            self.ours.iter().partition(|&&job| self.endings[job].is_applied());
        let unapplied: Vec<Entry> = unapplied.into_iter().map(|job| entries[job]).collect();
        let serial = self.tx().commit(&unapplied).await.map_err(|fault| abort(fault, applied))?;
        faults::point("after-postgres-commit");
        Ok(Some(Mark { lane: mark.lane, serial }))
    }

    async fn run_span(&mut self, mut span: Range<usize>) -> Result<(), Abort> {
        let (fresh, mut bytes) = (self.instance.is_none(), 0);
        for at in span.clone() {
            if at > span.start && (bytes > SPAN_BYTES || self.must_stop()) {
                self.spans.push(at..span.end);
                span.end = at;
                break;
            }
            match self.run_event(at).await? {
                Ok(queued) => bytes += queued,
                Err(setback) => return self.recover(span, at, setback, fresh).await,
            }
        }

        let Err(fault) = self.tx().flush().await else {
            return Ok(());
        };
        let fault = self.survive(fault, span.clone())?;
        if span.len() == 1 {
            let setback = self.setback(&fault);
            return self.recover(span.clone(), span.start, setback, fresh).await;
        }
        self.undo(span.clone()).await?;
        let size = span.len().div_ceil(PIECES);
        self.plan(span.clone().step_by(size).map(|start| start..span.end.min(start + size)));
        Ok(())
    }

    /// Runs one event, and returns the size of the rows that it left queued.
    async fn run_event(&mut self, at: usize) -> Result<Result<usize, Setback>, Abort> {
        let (job, limit) = (self.ours[at], self.terms.statement_limit);
        if self.order.holds_back(job, &self.endings, self.batch.strict_order) {
            self.endings[job] = Ending::HeldBack;
            return Ok(Ok(0));
        }
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => match Instance::new(&self.batch.program).await {
                Ok(instance) => instance,
                Err(stop) => return Ok(Err(self.stopped(stop))),
            },
        };
        let Ran { result, trace, transaction } =
            instance.handle(&self.batch.jobs[job], self.transaction.take(), limit).await;
        self.transaction = transaction;
        self.instance = result.is_ok().then_some(instance);

        let ending = match (result, trace.fault) {
            (result, Some(fault)) => {
                let fault = self.survive(fault, at..at + 1)?;
                let mut setback = self.setback(&fault);
                // A handler that has seen its own statement fail may know that no retry will help.
                if let (Ok(outcome @ (Outcome::Reject(_) | Outcome::Retry(_))), Class::Event) =
                    (result, fault.class)
                    && setback.ending != Ending::Unfinished
                {
                    setback.ending = Ending::of(outcome, false).explained_by(&fault);
                }
                return Ok(Err(setback));
            }
            (Err(stop), None) => Err(self.stopped(stop)),
            (Ok(outcome), None) => Ok(Ending::of(outcome, trace.mended)),
        };
        let seen = ending.as_ref().unwrap_or_else(|setback| &setback.ending);
        if let Some(trouble) = self.batch.excuse(seen, trace.down) {
            return Err(Abort::Trouble(trouble));
        }
        let ending = match ending {
            Ok(ending) => ending,
            Err(setback) => return Ok(Err(setback)),
        };
        if !matches!(ending, Ending::Done { .. }) {
            if trace.ran_sql {
                return Ok(Err(Setback { ending, needs_proof: false }));
            }
            self.tx().unqueue(trace.queued_rows);
        }
        self.endings[job] = ending;
        Ok(Ok(trace.queued_bytes))
    }

    /// Takes a span back, and plans what to run in its place.
    async fn recover(
        &mut self,
        span: Range<usize>,
        at: usize,
        setback: Setback,
        fresh: bool,
    ) -> Result<(), Abort> {
        self.undo(span.clone()).await?;
        let proved = at == span.start && (fresh || !setback.needs_proof);
        if setback.ending == Ending::RunAlone || proved && setback.ending != Ending::Unfinished {
            self.endings[self.ours[at]] = setback.ending;
            self.plan([span.start..at, at + 1..span.end]);
        } else {
            if at == span.start {
                self.instance = None;
            }
            self.plan([span.start..at, at..span.end]);
        }
        Ok(())
    }

    /// Gives the fault back if the transaction can go on after it.
    fn survive(&mut self, fault: Fault, span: Range<usize>) -> Result<Fault, Abort> {
        if matches!(fault.class, Class::Outage | Class::Contention) || self.tx().is_lost() {
            return Err(abort(fault, self.ours[span].to_vec()));
        }
        Ok(fault)
    }

    fn setback(&mut self, fault: &Fault) -> Setback {
        let ending = match fault.class {
            // Two keys were equal in SQL though not as text, which is no fault of the event's.
            _ if fault.is_repeated_row() && self.tx().stop_merging() => Ending::Unfinished,
            Class::Slow if self.batch.jobs.len() > 1 => Ending::RunAlone,
            class => Ending::blame(fault, class == Class::Slow),
        };
        Setback { ending, needs_proof: fault.class != Class::Missing }
    }

    fn stopped(&self, stop: Stop) -> Setback {
        let ending = match (stop, self.batch.jobs.len()) {
            (Stop::OutOfTime, 2..) => Ending::RunAlone,
            (stop, _) => Ending::stopped(stop, self.batch.program.timeout),
        };
        Setback { ending, needs_proof: true }
    }

    /// A batch that is out of time stops, but never before some event has got somewhere.
    fn must_stop(&mut self) -> bool {
        (self.started.elapsed() > BATCH_TIME || !self.tx().has_room())
            && self.ours.iter().any(|&job| self.endings[job] != Ending::Unfinished)
    }

    /// Puts spans ahead of all others, in the order given.
    fn plan(
        &mut self,
        spans: impl IntoIterator<Item = Range<usize>, IntoIter: DoubleEndedIterator>,
    ) {
        self.spans.extend(spans.into_iter().rev().filter(|span| !span.is_empty()));
    }

    async fn undo(&mut self, span: Range<usize>) -> Result<(), Fault> {
        self.forget(span);
        self.tx().undo().await
    }

    fn forget(&mut self, span: Range<usize>) {
        for &job in &self.ours[span] {
            self.endings[job] = Ending::Unfinished;
        }
    }

    fn tx(&mut self) -> &mut Transaction {
        self.transaction.as_mut().expect("only a call borrows it")
    }
}

fn abort(fault: Fault, suspects: Vec<usize>) -> Abort {
    match fault.class {
        Class::Outage | Class::Contention => fault.into(),
        _ => Abort::Lost { fault, suspects },
    }
}
