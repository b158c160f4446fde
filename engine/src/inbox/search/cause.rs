//! Why a delivery died, less what is particular to its event, so that like failures group together.
//!
//! The store's index holds these ids, so a change to how they are made is a new format.

use std::fmt;
use std::str::FromStr;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::event::{Delivery, State};

const LONGEST: usize = 200;
const ID_DIGITS: usize = 12;

/// One handler's way of failing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CauseId(pub u64);

impl CauseId {
    /// `None` unless it is dead or was dismissed.
    pub fn of(delivery: &Delivery) -> Option<Self> {
        matches!(delivery.state, State::Dead | State::Dismissed).then(|| {
            let handler = xxh3_64(delivery.handler.as_bytes());
            Self(xxh3_64_with_seed(cause_of(delivery).as_bytes(), handler) >> (64 - 4 * ID_DIGITS))
        })
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0ID_DIGITS$x}", self.0)
    }
}

impl FromStr for CauseId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == ID_DIGITS);
        id.map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a cause; give one that `hookmoor dead` lists, like 3fa85f6457b2"
            )
        })
    }
}

pub fn cause_of(delivery: &Delivery) -> String {
    generalise(delivery.attempts.last().map_or("", |attempt| &attempt.detail))
}

/// An error's first line, with an ellipsis for each value in it.
fn generalise(error: &str) -> String {
    let in_word = |c: char| c.is_alphanumeric() || "_-@.+".contains(c);
    let (mut cause, mut rest) = (String::new(), error.trim().lines().next().unwrap_or_default());
    while let Some(first) = rest.chars().next().filter(|_| cause.len() < LONGEST) {
        let word = rest.split(|c| !in_word(c)).next().unwrap_or_default().trim_end_matches('.');
        let taken = if !word.is_empty() {
            cause.push_str(if is_value(word, &cause) { "…" } else { word });
            word.len()
        } else if let Some(length) = quoted_value(rest, &cause) {
            cause.push('…');
            length
        } else {
            cause.push(if first.is_whitespace() { ' ' } else { first });
            first.len_utf8()
        };
        rest = &rest[taken..];
    }
    cause
}

/// Numbers, ids and addresses are values. An HTTP status is part of the cause.
fn is_value(word: &str, before: &str) -> bool {
    let is_status = word.len() == 3
        && ["HTTP ", "status ", "answered "].iter().any(|lead| before.ends_with(lead));
    let is_id = word.contains('_')
        && word.contains(char::is_lowercase)
        && word.contains(char::is_uppercase);
    !is_status && (is_id || word.contains(|c: char| c.is_ascii_digit() || c == '@'))
}

/// The length of a value as Postgres and serde quote one. They quote names too, but after other words.
fn quoted_value(rest: &str, before: &str) -> Option<usize> {
    let close = match rest.as_bytes().first()? {
        b'"' if [": ", "string ", "value "].iter().any(|lead| before.ends_with(lead)) => '"',
        b'(' if before.ends_with('=') || before.ends_with("contains ") => ')',
        _ => return None,
    };
    Some(rest[1..].find(close).map_or(rest.len(), |end| end + 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_left_out_of_a_cause_and_names_are_kept() {
        let cases = [
            ("order ord_81 of cus_QxAbc has not arrived.", "order … of … has not arrived."),
            ("no user zoë@example.com\tat 12:30\n  in main.py", "no user … at …:…"),
            (
                r#"invalid input syntax for type uuid: "a b""#,
                "invalid input syntax for type uuid: …",
            ),
            ("Key (email)=(Zoë Smith) already exists", "Key (email)=… already exists"),
            (r#"null value in column "amount""#, r#"null value in column "amount""#),
            (
                "missing field `due_at` at line 1 column 80",
                "missing field `due_at` at line … column …",
            ),
            ("the API answered 404 for 404", "the API answered 404 for …"),
        ];
        for (error, cause) in cases {
            assert_eq!(generalise(error), cause);
        }
    }
}
