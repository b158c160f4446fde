//! Runs events in a transaction that is always rolled back, and says what they would have changed.
//!
//! It never touches the ledger and makes no outside call. Its writes lock rows as real ones do, so it
//! gives way to any session that it keeps waiting, and starts again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;

use super::contract::Outcome;
use super::postgres::{Capture, Change, Class, Connection, Database, Fault, Guard, Transaction};
use super::report::Ending;
use super::sandbox::{Instance, Program, Ran};
use crate::event::Job;

/// How long each try may keep another session waiting. The last is what a live batch may.
const TOLERANCES: [u64; 6] = [30, 30, 60, 60, 120, 250];
const MOST_CLUES: usize = 1_000;
const LONGEST_CLUE: usize = 255;

pub struct Stage(Option<Site>);

/// For a handler that has a database.
struct Site {
    database: Arc<Database>,
    /// Lent to each take.
    connection: Option<Connection>,
    capture: Capture,
    guard: Guard,
}

/// One transaction.
pub struct Take<'a> {
    program: Program,
    /// Lent to the instance during a call.
    transaction: Option<Box<Transaction>>,
    capture: Option<&'a mut Capture>,
}

/// What one event did.
pub struct Acted {
    pub ending: Ending,
    pub changes: Vec<Change>,
    /// The writes that it asked for, and that changed nothing.
    pub idle: Vec<Change>,
    /// It failed on a unique key, as an event does that inserts its row a second time.
    pub met_a_row: bool,
}

impl Stage {
    pub async fn open(database: Option<Arc<Database>>) -> anyhow::Result<Self> {
        let Some(database) = database else { return Ok(Self(None)) };
        let connect = || Box::pin(database.connect("trial"));
        let connected = tokio::try_join!(connect(), connect(), connect());
        let (connection, witness, guard) = connected.with_context(|| {
            format!(
                "cannot connect to database `{}`; start it, or correct its `url`",
                database.name
            )
        })?;
        let (capture, guard) = (Capture::new(witness), Guard::start(guard));
        Ok(Self(Some(Site { database, connection: Some(connection), capture, guard })))
    }

    /// Runs `scene` in a new transaction, as often as it takes to get through it.
    pub async fn take<T>(
        &mut self,
        program: &Program,
        mut scene: impl AsyncFnMut(&mut Take) -> Result<T, Fault>,
    ) -> anyhow::Result<T> {
        let program = Program { network: Arc::new(program.network.sealed()), ..program.clone() };
        let Some(site) = &mut self.0 else {
            return Ok(scene(&mut Take { program, transaction: None, capture: None }).await?);
        };
        for tolerance in TOLERANCES.map(Duration::from_millis) {
            let taken = site.take(program.clone(), tolerance, &mut scene).await;
            match (site.guard.release(), taken) {
                (false, Ok(result)) => return Ok(result),
                (false, Err(fault)) if fault.class != Class::Contention => {
                    return Err(fault)
                        .context("the trial was cut short, and nothing was committed");
                }
                _ => {
                    site.connection = None;
                    tokio::time::sleep(tolerance.mul_f64(1.0 + fastrand::f64())).await;
                }
            }
        }
        bail!(
            "other sessions keep needing the rows that this trial writes, so it gave way; run fewer events, or use a copy of the database"
        )
    }

    pub async fn close(self) {
        if let Some(Site { connection, capture, .. }) = self.0 {
            capture.close().await;
            if let Some(connection) = connection {
                connection.close().await;
            }
        }
    }
}

impl Site {
    async fn take<T>(
        &mut self,
        program: Program,
        tolerance: Duration,
        scene: &mut impl AsyncFnMut(&mut Take) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let connection = match self.connection.take().filter(|it| it.serves(&self.database)) {
            Some(connection) => connection,
            None => self.database.connect("trial").await?,
        };
        let mut transaction = Box::new(Transaction::new(connection));
        self.guard.watch(self.capture.begin(&mut transaction).await?, tolerance)?;
        let mut take =
            Take { program, transaction: Some(transaction), capture: Some(&mut self.capture) };
        let result = scene(&mut take).await;
        self.connection = Some(take.transaction.expect("only a call borrows it").end(false).await);
        result
    }
}

impl Take<'_> {
    /// Runs an event in a fresh instance. Later ones see its writes, if it is done.
    pub async fn act(&mut self, job: &Arc<Job>) -> Result<Acted, Fault> {
        let limit = self.program.timeout;
        if let Some((capture, transaction)) = self.database() {
            capture.before_event(transaction, limit).await?;
        }
        let (ending, fault) = self.call(job).await;
        let met_a_row = fault.as_ref().is_some_and(|fault| fault.code == "23505");
        let mut acted = Acted { ending, changes: Vec::new(), idle: Vec::new(), met_a_row };
        let Some((capture, transaction)) = self.database() else { return Ok(acted) };
        if let Some(fault) = fault.filter(|fault| {
            matches!(fault.class, Class::Outage | Class::Contention) || transaction.is_lost()
        }) {
            return Err(fault);
        }
        if matches!(acted.ending, Ending::Done { .. }) {
            acted.changes = capture.changes(transaction, &clues(job)).await?;
            acted.idle = transaction.idle_writes(!acted.changes.is_empty());
        } else {
            capture.discard(transaction).await?;
            acted.idle = if met_a_row { transaction.idle_writes(false) } else { Vec::new() };
        }
        Ok(acted)
    }

    /// What all its events so far come to.
    pub fn net(&self) -> Vec<Change> {
        self.capture.as_ref().map(|capture| capture.net()).unwrap_or_default()
    }

    async fn call(&mut self, job: &Arc<Job>) -> (Ending, Option<Fault>) {
        let limit = self.program.timeout;
        let mut instance = match Instance::new(&self.program).await {
            Ok(instance) => instance,
            Err(stop) => return (Ending::stopped(stop, limit), None),
        };
        let Ran { result, mut trace, transaction } =
            instance.handle(job, self.transaction.take(), limit).await;
        self.transaction = transaction;
        if let (Ok(Outcome::Done), None, Some(transaction)) =
            (&result, &trace.fault, &mut self.transaction)
        {
            trace.fault = transaction.complete().await.err();
        }
        let ending = match (result, &trace.fault) {
            (Ok(outcome), None) => Ending::of(outcome, trace.mended),
            (Err(stop), None) => Ending::stopped(stop, limit),
            (Ok(outcome @ (Outcome::Reject(_) | Outcome::Retry(_))), Some(fault))
                if fault.class == Class::Event =>
            {
                Ending::of(outcome, false).explained_by(fault)
            }
            (_, Some(fault)) => Ending::blame(fault, false),
        };
        (ending, trace.fault)
    }

    fn database(&mut self) -> Option<(&mut Capture, &mut Transaction)> {
        self.capture.as_deref_mut().zip(self.transaction.as_deref_mut())
    }
}

/// The event's short values. A handler nearly always finds its rows by one of them.
fn clues(job: &Job) -> BTreeSet<String> {
    let json = job.request.json(&job.event.content.json);
    let json: Value = json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let (mut clues, mut values) = (BTreeSet::from([job.event.id.clone()]), vec![&json]);
    while let Some(value) = values.pop().filter(|_| clues.len() < MOST_CLUES) {
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(members) => values.extend(members.values()),
            Value::Number(number) => clues.extend([number.to_string()]),
            Value::String(text) if text.len() <= LONGEST_CLUE => clues.extend([text.clone()]),
            _ => {}
        }
    }
    clues
}
