//! The functions that a guest imports.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tracing::Level;
use wasmtime::Result;
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use super::Program;
use super::limits::MemoryLimit;
use super::output::Output;
use super::wasi::Wasi;
use crate::event::{Job, Name};
use crate::runner::contract::{Column, OnConflict, Rows, SqlError, Value, context, db};
use crate::runner::network::{Calls, Down, Network};
use crate::runner::postgres::{Fault, Row, Transaction};

/// Of one event's upserts. It has room for a row that holds the largest body as hex.
const MOST_QUEUED_BYTES: usize = 64 << 20;

pub struct Host {
    handler: Name,
    settings: Arc<str>,
    network: Arc<Network>,
    wasi: Wasi,
    pub memory: MemoryLimit,
    pub output: Output,
    pub deadline: Instant,
    /// Set while a statement is out. Cancelling the call then would lose the transaction.
    pub in_sql: Arc<AtomicBool>,
    /// None during `check`.
    pub call: Option<Call>,
}

/// The state of one `handle` call.
pub struct Call {
    pub job: Arc<Job>,
    pub started: Instant,
    /// None for a handler with no database.
    pub transaction: Option<Box<Transaction>>,
    pub trace: Trace,
}

/// What a call did to its transaction.
#[derive(Default)]
pub struct Trace {
    pub queued_rows: usize,
    pub queued_bytes: usize,
    /// It sent a statement, so only a rollback takes its writes back.
    pub ran_sql: bool,
    /// Its JSON held something that jsonb cannot.
    pub mended: bool,
    pub fault: Option<Fault>,
    /// What its last outside call found, if that was a target that is down.
    pub down: Option<Down>,
}

impl Host {
    pub fn new(program: &Program) -> Self {
        let output = Output::new(program.handler.clone());
        Self {
            handler: program.handler.clone(),
            settings: program.settings.clone(),
            network: program.network.clone(),
            wasi: Wasi::new(&output),
            memory: MemoryLimit { limit: program.memory, used: 0 },
            output,
            deadline: Instant::now() + program.timeout,
            in_sql: Arc::default(),
            call: None,
        }
    }

    fn job(&self) -> Option<&Job> {
        self.call.as_ref().map(|call| &*call.job)
    }

    pub fn open_network(&mut self, job: &Job, limit: Duration) {
        // It takes a hash, which most handlers need not pay for.
        let key = self.network.is_granted().then(|| job.idempotency_key());
        self.wasi.caller.0 = Some(Calls::new(self.network.clone(), key.unwrap_or_default(), limit));
    }

    /// Why an outside call failed, if one did, and whether its target is down.
    pub fn close_network(&mut self) -> (Option<String>, Option<Down>) {
        self.wasi.caller.0.take().map(|calls| calls.outcome()).unwrap_or_default()
    }

    fn database(&mut self) -> Result<(&mut Transaction, &mut Trace)> {
        match &mut self.call {
            Some(Call { transaction: Some(transaction), trace, .. }) => Ok((transaction, trace)),
            Some(_) => {
                wasmtime::bail!("it used the database, and has none; set the handler's `database`")
            }
            None => wasmtime::bail!("it used the database outside `handle`"),
        }
    }

    /// The call, ready for a statement, unless an earlier one has failed.
    fn before_sql(&mut self, params: &mut [Value]) -> Result<Result<&mut Transaction, Fault>> {
        self.in_sql.store(true, Ordering::Relaxed);
        let (transaction, trace) = self.database()?;
        trace.ran_sql = true;
        for param in params {
            trace.mended |= param.mend();
        }
        Ok(trace.fault.clone().map_or(Ok(transaction), Err))
    }

    fn after_sql<T>(&mut self, result: Result<T, Fault>) -> Result<Result<T, SqlError>> {
        self.in_sql.store(false, Ordering::Relaxed);
        let (_, trace) = self.database()?;
        Ok(result.map_err(|fault| trace.fault.insert(fault).for_guest()))
    }
}

impl db::Host for Host {
    fn upsert(
        &mut self,
        table: String,
        mut key: Vec<Column>,
        mut values: Vec<Column>,
        conflict: OnConflict,
    ) -> Result<()> {
        let (transaction, trace) = self.database()?;
        for column in key.iter_mut().chain(&mut values) {
            trace.mended |= column.value.mend();
        }
        let mut row = Row::new(table, key, values, conflict);
        row.follows = trace.queued_rows > 0;
        trace.queued_bytes += row.size();
        if trace.queued_bytes > MOST_QUEUED_BYTES {
            wasmtime::bail!(
                "it queued over {} MiB of rows for one event; write fewer",
                MOST_QUEUED_BYTES >> 20
            );
        }
        trace.queued_rows += 1;
        transaction.queue(row);
        Ok(())
    }

    async fn execute(
        &mut self,
        sql: String,
        mut params: Vec<Value>,
    ) -> Result<Result<u64, SqlError>> {
        let transaction = self.before_sql(&mut params)?;
        let result = async { transaction?.execute(sql, params).await }.await;
        self.after_sql(result)
    }

    async fn query(
        &mut self,
        sql: String,
        mut params: Vec<Value>,
    ) -> Result<Result<Rows, SqlError>> {
        let transaction = self.before_sql(&mut params)?;
        let result = async { transaction?.query(sql, params).await }.await;
        self.after_sql(result)
    }
}

impl context::Host for Host {
    fn raw_body(&mut self) -> Result<Vec<u8>> {
        Ok(self.job().map(|job| job.request.body.clone()).unwrap_or_default())
    }

    fn headers(&mut self) -> Result<Vec<(String, Vec<u8>)>> {
        Ok(self.job().map(|job| job.request.headers.clone()).unwrap_or_default())
    }

    fn attribute(&mut self, name: String) -> Result<Option<String>> {
        Ok(match (&*name, self.job()) {
            ("handler", _) => Some(self.handler.to_string()),
            ("provider", Some(job)) => Some(job.event.provider.to_string()),
            ("attempt", Some(job)) => Some(job.delivery.next_attempt().to_string()),
            ("received-at", Some(job)) => Some(job.event.received_at.to_string()),
            ("occurred-at", Some(job)) => job.event.occurred_at.map(|at| at.to_string()),
            ("replay", Some(job)) => Some((job.delivery.generation > 0).to_string()),
            ("idempotency-key", Some(job)) => Some(job.idempotency_key()),
            _ => name.strip_prefix("credentials:").and_then(|url| self.network.describe(url)),
        })
    }

    fn settings(&mut self) -> Result<String> {
        Ok(self.settings.to_string())
    }

    fn log(&mut self, level: context::Level, message: String) -> Result<()> {
        let level = match level {
            context::Level::Debug => Level::DEBUG,
            context::Level::Info => Level::INFO,
            context::Level::Warn => Level::WARN,
            context::Level::Error => Level::ERROR,
        };
        self.output.log(level, &message)
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.view()
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.wasi.http_view()
    }
}
