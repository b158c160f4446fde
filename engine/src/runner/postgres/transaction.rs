//! A batch's transaction: the ledger claim, the handler's writes, and a savepoint to fall back to.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection as _};

use super::capture::Calls;
use super::connection::SILENCE;
use super::ledger::Entry;
use super::session::{RESET, Session, TEXT_FORMS};
use super::statement::Statements;
use super::upsert::{Row, Table};
use super::{Class, Connection, Fault};
use crate::event::{Mark, Name};

/// Waits its turn among all contended handlers, on every node.
const TAKE_TURNS: &str = "SET LOCAL lock_timeout = '3s'; SELECT pg_catalog.pg_advisory_xact_lock(hashtext('hookmoor'), 1);";

/// It follows [`RESET`], which fails in an aborted transaction, where COMMIT would report success.
const COMMIT: &str = "SELECT pg_catalog.pg_advisory_unlock_all(); COMMIT";
const ROLLBACK: &str = "ROLLBACK; SELECT pg_catalog.pg_advisory_unlock_all()";

/// Postgres slows every reader once a transaction has more than 64 subtransactions.
const MOST_SAVEPOINTS: usize = 60;

/// How much longer than Postgres we wait for a statement, so that its own error comes first.
pub(super) const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub statement_limit: Duration,
    pub lock_limit: Duration,
    pub take_turns: bool,
}

impl Terms {
    pub(super) fn waits(self) -> String {
        let lock = self.lock_limit.as_millis().max(1);
        // If we vanish, Postgres frees our locks by itself.
        let idle = (self.statement_limit + GRACE).as_millis();
        format!(
            "SET LOCAL idle_in_transaction_session_timeout = {idle}; SET LOCAL lock_timeout = {lock}"
        )
    }

    pub(super) fn limit(self) -> String {
        format!("SET LOCAL statement_timeout = {}", self.statement_limit.as_millis().max(1))
    }
}

/// What a transaction starts with.
pub struct Claim {
    pub handler: Name,
    pub entries: Vec<Entry>,
    /// The lane's latest commit.
    pub after: Mark,
}

pub struct Transaction {
    pub(super) connection: Connection,
    /// Upserts that have not been sent yet.
    pub(super) queued: Vec<Row>,
    /// Types are looked up afresh in each transaction, under a lock, so ALTER TABLE cannot outdate them.
    pub(super) tables: HashMap<String, Table>,
    pub(super) statements: Statements,
    pub(super) session: Session,
    pub(super) merge: bool,
    /// Whether anything has been sent since the savepoint.
    pub(super) dirty: bool,
    /// Only a trial keeps them.
    pub(super) calls: Option<Calls>,
    savepoints: usize,
    /// What to open it with, once it is needed.
    unopened: Option<(Claim, Terms)>,
    /// The number that its commit will have in the lane.
    serial: i64,
}

impl Transaction {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            queued: Vec::new(),
            tables: HashMap::new(),
            statements: Statements::new(),
            session: Session::Safe,
            merge: true,
            dirty: false,
            calls: None,
            savepoints: 0,
            unopened: None,
            serial: 0,
        }
    }

    pub async fn begin(&mut self, terms: Terms) -> Result<(), Fault> {
        let turn = if terms.take_turns { TAKE_TURNS } else { "" };
        self.session = Session::Unexamined(terms);
        self.own(format!("BEGIN; {TEXT_FORMS}; {turn} {}", terms.waits())).await
    }

    /// Begins, claims, and readies itself for the handler's statements. Says which entries it won.
    pub async fn open(&mut self, claim: &Claim, terms: Terms) -> Result<Vec<bool>, Fault> {
        self.begin(terms).await?;
        let claimed = self.connection.claim(&claim.entries, claim.after.lane).await?;
        if claimed.serial <= claim.after.serial {
            return Err(Fault::rewound());
        }
        self.serial = claimed.serial;
        if claim.entries.len() == 1 {
            self.session = Session::Safe;
        }
        let name = format!("hookmoor {:.50}", claim.handler.replace('\'', ""));
        let limit = terms.limit();
        self.own(format!("SET LOCAL application_name = '{name}'; {limit}; SAVEPOINT span")).await?;
        self.connection.watch.patience = terms.statement_limit + GRACE;
        self.connection.watch.urgent = terms.take_turns;
        Ok(claimed.won)
    }

    /// Puts [`Self::open`] off until the first statement, so that nothing is held during outside calls.
    pub fn open_later(&mut self, claim: Claim, terms: Terms) {
        self.unopened = Some((claim, terms));
    }

    pub(super) async fn ensure_open(&mut self) -> Result<(), Fault> {
        if let Some((claim, terms)) = self.unopened.take()
            && self.open(&claim, terms).await?.contains(&false)
        {
            return Err(Fault::new(Class::Contention, "40001", "it has been applied meanwhile"));
        }
        Ok(())
    }

    pub async fn has_applied(&mut self, entry: Entry) -> Result<bool, Fault> {
        self.connection.has_applied(entry).await
    }

    /// Keeps what has been sent, whatever [`Self::undo`] may follow.
    pub async fn keep(&mut self) -> Result<(), Fault> {
        if std::mem::take(&mut self.dirty) {
            self.savepoints += 1;
            self.own("RELEASE span; SAVEPOINT span".to_owned()).await?;
        }
        Ok(())
    }

    /// Takes back all that was sent or queued since the last [`Self::keep`].
    pub async fn undo(&mut self) -> Result<(), Fault> {
        self.queued.clear();
        if std::mem::take(&mut self.dirty) {
            // The locks that kept them true go too.
            self.tables.clear();
            self.statements.clear();
            self.own("ROLLBACK TO span".to_owned()).await?;
        }
        Ok(())
    }

    pub fn has_room(&self) -> bool {
        self.savepoints < MOST_SAVEPOINTS
    }

    pub fn is_lost(&self) -> bool {
        self.connection.watch.broken
    }

    /// Commits, without the claims of `unapplied`, and returns its serial. After an outage the result is unknown.
    pub async fn commit(&mut self, unapplied: &[Entry]) -> Result<i64, Fault> {
        self.ensure_open().await?;
        if !unapplied.is_empty() {
            self.connection.release(unapplied).await?;
        }
        self.connection.watch.patience += SILENCE;
        self.connection
            .script(AssertSqlSafe(format!("{RESET}; {COMMIT}")))
            .await
            .map(|_| self.serial)
    }

    /// The connection, ready for another transaction unless it is broken.
    pub async fn end(self, committed: bool) -> Connection {
        let mut connection = self.connection;
        (connection.watch.patience, connection.watch.urgent) = (SILENCE, false);
        let open = !committed && self.unopened.is_none();
        if open && !connection.watch.broken && connection.script(ROLLBACK).await.is_err() {
            connection.watch.broken = true;
        }
        connection.watch.backend = None;
        // They would stay as large as the largest value ever sent.
        connection.raw.shrink_buffers();
        connection
    }

    async fn own(&mut self, sql: String) -> Result<(), Fault> {
        self.connection.script(AssertSqlSafe(sql)).await.map(drop).map_err(Fault::of_the_engine)
    }
}
