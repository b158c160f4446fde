//! Whose fault a failed statement is.

use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::runner::contract::SqlError;
use crate::text::clip;

/// A message can quote a whole value.
const LONGEST_MESSAGE: usize = 1_000;
const REWOUND: &str = "the database has lost commits";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Postgres is away. No attempt is spent.
    Outage,
    /// A migration or a grant has not been made yet. No attempt is spent.
    Missing,
    /// It may well pass if run again. No attempt is spent.
    Contention,
    /// The event's failure, by taking too long.
    Slow,
    /// The event's failure.
    Event,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}{}", if code.is_empty() { String::new() } else { format!(" (SQLSTATE {code})") })]
pub struct Fault {
    pub class: Class,
    /// Empty if Postgres did not answer.
    pub code: String,
    pub message: String,
    pub constraint: Option<String>,
}

impl Fault {
    pub fn new(class: Class, code: &str, message: impl Into<String>) -> Self {
        Self { class, code: code.to_owned(), message: message.into(), constraint: None }
    }

    pub fn outage(message: impl Into<String>) -> Self {
        Self::new(Class::Outage, "", message)
    }

    /// Postgres has lost some of the lane's commits.
    pub(super) fn rewound() -> Self {
        Self::outage(REWOUND)
    }

    pub fn is_rewound(&self) -> bool {
        self.code.is_empty() && self.message == REWOUND
    }

    pub fn into_outage(self) -> Self {
        Self { class: Class::Outage, ..self }
    }

    /// For a statement of the engine's own, which no event can be blamed for.
    pub(super) fn of_the_engine(self) -> Self {
        match self.class {
            Class::Contention | Class::Slow => Self { class: Class::Contention, ..self },
            _ => self.into_outage(),
        }
    }

    /// Whether one statement met the same row twice, as merged upserts can.
    pub fn is_repeated_row(&self) -> bool {
        self.code == "21000"
    }

    pub fn for_guest(&self) -> SqlError {
        let code = if self.code.is_empty() { "08006" } else { &self.code };
        SqlError {
            code: code.to_owned(),
            message: self.message.clone(),
            constraint: self.constraint.clone(),
        }
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let answer =
            error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
        let Some(answer) = answer else {
            return match error {
                sqlx::Error::Encode(_) | sqlx::Error::ColumnDecode { .. } => {
                    Self::new(Class::Event, "", error.to_string())
                }
                _ => Self::outage(error.to_string()),
            };
        };
        let class = match (answer.severity(), answer.routine()) {
            (PgSeverity::Fatal | PgSeverity::Panic, _) => Class::Outage,
            // A cached statement outlived an ALTER TABLE, and sqlx has now dropped it.
            (_, Some("RevalidateCachedQuery")) => Class::Contention,
            _ => classify(answer.code()),
        };
        // The detail is left out, since it quotes the failing row.
        let constraint = answer.constraint().map(str::to_owned);
        Self {
            constraint,
            ..Self::new(class, answer.code(), clip(answer.message(), LONGEST_MESSAGE))
        }
    }
}

/// 25006 (read-only) is an outage when the ledger claim meets it. A claim comes first in every
/// transaction, so from any later statement it is the handler's own doing.
fn classify(code: &str) -> Class {
    match code {
        "42P01" | "42703" | "42501" | "42P10" | "3F000" => Class::Missing,
        "40001" | "40P01" | "55P03" => Class::Contention,
        "57014" => Class::Slow,
        // `temp_file_limit` is a bound on one statement.
        "53400" => Class::Event,
        _ if ["08", "28", "53", "57P", "58"].iter().any(|class| code.starts_with(class)) => {
            Class::Outage
        }
        _ => Class::Event,
    }
}
