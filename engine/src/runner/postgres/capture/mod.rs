//! Finds the rows that a trial's transaction has changed, however it changed them.
//!
//! A trigger of our own would lock each table against the application, so this only reads. Postgres
//! counts a transaction's writes to each table. A [`witness`] tells which versions of rows are the
//! trial's, and the counts tell when all have been found, so that a large table is seldom read whole.

mod calls;
mod change;
mod counts;
mod guard;
mod table;
mod witness;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sqlx::{AssertSqlSafe, Row};

pub(super) use calls::Calls;
use change::Found;
pub use change::{Action, Cell, Cells, Change};
use counts::Counts;
pub use guard::Guard;
use table::Table;
use witness::Side;

use super::connection::SILENCE;
use super::session::TEXT_FORMS;
use super::transaction::GRACE;
use super::{Connection, Fault, Terms, Transaction};

/// Of one table, for one event.
const MOST_LISTED: u64 = 10_000;
/// What reading a whole table may take.
const LOOK_WITHIN: Duration = Duration::from_mins(5);
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// A row version's page and slot.
type Place = (u64, u16);

pub struct Capture {
    witness: Connection,
    tables: BTreeMap<u32, Table>,
    /// What the open transaction has done to each table.
    touched: BTreeMap<u32, Touched>,
    xid: i64,
    /// From the first multixact that can have it as a member, up to the next.
    multixacts: (i64, i64),
    events: usize,
}

#[derive(Default)]
struct Touched {
    counted: Counts,
    pages: u64,
    /// Its own versions that still stand, and the committed ones that it has replaced.
    written: BTreeMap<Place, Cells>,
    replaced: BTreeMap<Place, Cells>,
    updates: u64,
    unlisted: u64,
}

impl Capture {
    pub fn new(mut witness: Connection) -> Self {
        witness.watch.patience = LOOK_WITHIN + GRACE;
        let (tables, touched) = Default::default();
        Self { witness, tables, touched, xid: 0, multixacts: (0, 0), events: 0 }
    }

    /// Begins the trial's transaction, and returns its process and id.
    pub async fn begin(&mut self, trial: &mut Transaction) -> Result<(i32, i64), Fault> {
        let terms = Terms { statement_limit: SILENCE, lock_limit: LOCK_WAIT, take_turns: false };
        trial.begin(terms).await?;
        trial.stop_merging();
        let sql = "SELECT pg_backend_pid(), txid_current(), (mxid_age('1')::int8 + 1) & 4294967295,
                          current_setting('track_counts')::bool, current_setting('transaction_read_only')::bool;
                   SAVEPOINT span";
        let facts = &trial.connection.script(sql).await?[0];
        if !facts.try_get(3)? || facts.try_get(4)? {
            return Err(Fault::outage(
                "a trial needs a database that takes writes, with `track_counts` on",
            ));
        }
        let backend = (facts.try_get(0)?, facts.try_get(1)?);
        trial.connection.watch.backend = Some(backend);
        (self.xid, self.multixacts.0, self.events) = (backend.1, facts.try_get(2)?, 0);
        self.touched.clear();
        self.count(trial).await.map(|_| backend)
    }

    /// Readies the transaction for an event's statements.
    pub async fn before_event(
        &mut self,
        trial: &mut Transaction,
        limit: Duration,
    ) -> Result<(), Fault> {
        trial.keep().await?;
        if self.events > 0 {
            // The last event's end made them all immediate.
            trial.connection.script("SET CONSTRAINTS ALL DEFERRED").await?;
        }
        self.events += 1;
        trial.calls = Some(Calls::default());
        trial.allow(limit).await
    }

    /// Takes an event's writes back.
    pub async fn discard(&mut self, trial: &mut Transaction) -> Result<(), Fault> {
        trial.undo().await?;
        self.count(trial).await.map(drop)
    }

    /// What the last event changed. `clues` are values that may be its rows' keys.
    pub async fn changes(
        &mut self,
        trial: &mut Transaction,
        clues: &BTreeSet<String>,
    ) -> Result<Vec<Change>, Fault> {
        trial.allow(LOOK_WITHIN).await?;
        let counts = self.count(trial).await?;
        if counts.is_empty() {
            return Ok(Vec::new());
        }
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY; {TEXT_FORMS};
             SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {}",
            LOOK_WITHIN.as_millis(),
            LOCK_WAIT.as_millis()
        );
        self.witness.script(AssertSqlSafe(begin)).await?;
        let mut found = Found::default();
        let look = async {
            for (oid, counts) in counts {
                self.look_in(oid, counts, &mut trial.connection, clues.clone(), &mut found).await?;
            }
            Ok(())
        };
        let looked: Result<(), Fault> = look.await;
        self.witness.script("ROLLBACK").await?;
        looked.map(|()| found.into_changes())
    }

    /// What all the transaction's events come to.
    pub fn net(&self) -> Vec<Change> {
        let mut found = Found::default();
        for (oid, touched) in &self.touched {
            if let Some(table) = self.tables.get(oid) {
                let (old, new) = (touched.replaced.values(), touched.written.values());
                found.add(table, old.cloned(), new.cloned(), touched.updates);
                found.add_unlisted(table, touched.unlisted);
            }
        }
        found.into_changes()
    }

    pub async fn close(self) {
        self.witness.close().await;
    }

    async fn look_in(
        &mut self,
        oid: u32,
        Counts { inserts, updates, deletes }: Counts,
        trial: &mut Connection,
        mut clues: BTreeSet<String>,
        found: &mut Found,
    ) -> Result<(), Fault> {
        let replaced_by_us = self.replaced_by_us();
        let table = match self.tables.entry(oid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Table::describe(trial, oid).await?),
        };
        let (touched, writes) = (self.touched.entry(oid).or_default(), inserts + updates + deletes);
        let listed = writes <= MOST_LISTED && touched.unlisted == 0;
        let Some(from) = table.from.as_deref().filter(|_| listed) else {
            touched.unlisted += writes;
            found.add_unlisted(table, writes);
            return Ok(());
        };

        let mut old = Vec::new();
        if updates + deletes > 0 {
            let ours = touched.written.keys().copied().collect();
            let gone = witness::unseen(trial, from, ours).await?;
            old.extend(gone.iter().filter_map(|place| touched.written.remove(place)));
        }
        let searches = table.searches(from, touched.pages, &clues);
        let mut side = Side { sees: trial, blind: &mut self.witness, from, mark: "age(xmin) <= 0" };
        let new = side.find(&searches, inserts + updates, &touched.written).await?;

        clues.extend(new.values().flat_map(|row| table.clues_in(row)));
        let searches = table.searches(from, touched.pages, &clues);
        let wanted = (updates + deletes).saturating_sub(old.len() as u64);
        let mut side = Side { sees: side.blind, blind: side.sees, from, mark: &replaced_by_us };
        let replaced = side.find(&searches, wanted, &touched.replaced).await?;

        old.extend(replaced.values().cloned());
        found.add(table, old, new.values().cloned(), updates);
        replaced.keys().chain(new.keys()).for_each(|&place| table.remember(place));
        touched.written.extend(new);
        touched.replaced.extend(replaced);
        touched.updates += updates;
        Ok(())
    }

    /// `xmax` is one of our subtransactions or, if another also has a lock on the row, a multixact.
    fn replaced_by_us(&self) -> String {
        let past = |start: i64| format!("(xmax::text::int8 - {start}) & 4294967295");
        let (first, next) = self.multixacts;
        let made = (next - first) & 0xFFFF_FFFF;
        format!("xmax <> '0' AND ({} < 16777216 OR {} < {made})", past(self.xid), past(first))
    }
}

impl Transaction {
    /// Does what a commit would before it writes: sends the queued rows, and checks what was deferred.
    pub async fn complete(&mut self) -> Result<(), Fault> {
        self.flush().await?;
        self.connection.script("SET CONSTRAINTS ALL IMMEDIATE").await.map(drop)
    }

    async fn allow(&mut self, limit: Duration) -> Result<(), Fault> {
        self.connection.watch.patience = limit + GRACE;
        let sql = format!(
            "SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {}",
            limit.as_millis().max(1),
            (limit + SILENCE).as_millis()
        );
        self.connection.script(AssertSqlSafe(sql)).await.map(drop)
    }
}
