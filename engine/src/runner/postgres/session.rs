//! Keeps what one event does to the session from the others in its transaction.
//!
//! A handler's own statements may not change a setting, but a function or a trigger can, as one does
//! that names a tenant. A reset costs each event a round trip, so only a database that has such a
//! function pays for it.

use sqlx::AssertSqlSafe;

use super::{Fault, Terms, Transaction};

/// `synchronous_commit` above all must not stay changed. The deferred checks come first, since they
/// belong to the session as the event left it.
pub(super) const RESET: &str = "SET CONSTRAINTS ALL IMMEDIATE; RESET SESSION AUTHORIZATION; \
    RESET ROLE; RESET ALL; DISCARD TEMP";
/// The lexer and values' text forms depend on these, and a pooler's sessions may lack them.
pub(super) const TEXT_FORMS: &str = "SET LOCAL standard_conforming_strings = on; \
    SET LOCAL client_encoding = UTF8; SET LOCAL DateStyle = ISO, MDY; SET LOCAL TimeZone = UTC";
/// The first part of the pattern tells a statement that starts with SET from an UPDATE's clause.
const FIND_A_MEDDLER: &str = r"
    SELECT FROM pg_catalog.pg_proc
    WHERE oid >= 16384 AND coalesce(pg_catalog.pg_get_function_sqlbody(oid), prosrc) ~* $pattern$(?x)
        (^ | [;'$/] | --[^\n]*\n | \m(begin|then|else|loop)) \s* (re)?set\M
        | \m(set_config|pg_settings|pg_temp|temp|temporary)\M
    $pattern$ LIMIT 1";

/// What a transaction knows of its session.
#[derive(Clone, Copy)]
pub(super) enum Session {
    /// It has one event, or no function could change it.
    Safe,
    Unexamined(Terms),
    Changeable(Terms),
}

impl Transaction {
    /// Call it after an event that is done, with what that has sent and queued.
    pub async fn end_event(&mut self, ran_sql: bool, queued_rows: usize) -> Result<(), Fault> {
        let (Session::Unexamined(terms) | Session::Changeable(terms)) = self.session else {
            return Ok(());
        };
        if !ran_sql && !self.queues_for_watched_table(queued_rows).await? {
            return Ok(());
        }
        if matches!(self.session, Session::Unexamined(_)) {
            if self
                .connection
                .script(FIND_A_MEDDLER)
                .await
                .map_err(Fault::of_the_engine)?
                .is_empty()
            {
                self.session = Session::Safe;
                return Ok(());
            }
            self.session = Session::Changeable(terms);
        }
        self.flush().await?;
        let (waits, limit) = (terms.waits(), terms.limit());
        let sql = format!("{RESET}; SET CONSTRAINTS ALL DEFERRED; {TEXT_FORMS}; {waits}; {limit}");
        self.connection.script(AssertSqlSafe(sql)).await.map(drop)
    }
}
