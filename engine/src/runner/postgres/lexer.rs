//! Just enough of Postgres's lexer to find a statement's parameters and refuse what is no data
//! statement. A guest's `/*x*/ END` would really commit.

use std::ops::Range;

const DATA_STATEMENTS: &[&str] =
    &["select", "insert", "update", "delete", "merge", "with", "values", "table", "call"];

/// Connections keep the text of their latest statements.
const LONGEST: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "a handler may run only SELECT, INSERT, UPDATE, DELETE, MERGE, WITH, VALUES, TABLE and CALL; the engine \
         commits for it, and schema changes belong in a migration"
    )]
    NotData,
    #[error("a call runs one statement; make a call for each")]
    Several,
    #[error(
        "a handler may not change session settings, since other events share its transaction; put the setting on \
         the role with ALTER ROLE, or on a function with its SET clause"
    )]
    Settings,
    #[error("the statement has a NUL character; pass such data as a parameter")]
    Nul,
    #[error("the statement is over 1 MiB; pass its data as parameters")]
    TooLong,
}

/// A `$n` in the statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hole {
    pub at: Range<usize>,
    pub number: usize,
}

/// The parameters of a single data statement, in the order that they appear.
pub fn holes(sql: &str) -> Result<Vec<Hole>, Refusal> {
    if sql.len() > LONGEST {
        return Err(Refusal::TooLong);
    }
    if sql.contains('\0') {
        return Err(Refusal::Nul);
    }
    let (mut holes, mut begun, mut ended, mut after_update) = (Vec::new(), false, false, false);
    for (token, at) in tokens(sql) {
        let text = &sql[at.clone()];
        let is =
            |name: &str| token == Token::Word && text.trim_matches('"').eq_ignore_ascii_case(name);
        match token {
            Token::Semicolon => ended = true,
            _ if ended => return Err(Refusal::Several),
            _ if !begun && text == "(" => {}
            _ if !begun && text.starts_with('"') => return Err(Refusal::NotData),
            _ if !begun && !DATA_STATEMENTS.iter().any(|name| is(name)) => {
                return Err(Refusal::NotData);
            }
            _ if is("set_config") || after_update && is("pg_settings") => {
                return Err(Refusal::Settings);
            }
            Token::Parameter => {
                holes.push(Hole { at, number: text[1..].parse().unwrap_or(0) });
            }
            _ => {
                begun = true;
                after_update = is("update") || after_update && (is("pg_catalog") || text == ".");
            }
        }
    }
    if begun { Ok(holes) } else { Err(Refusal::NotData) }
}

/// Whether a statement itself says that it writes. A function that it calls may too.
pub fn writes(sql: &str) -> bool {
    let mut previous = "";
    tokens(sql).map(|(_, at)| &sql[at]).any(|word| {
        let is_a_lock = is_among(std::mem::replace(&mut previous, word), &["for", "key"]);
        is_among(word, &["insert", "update", "delete", "merge"]) && !is_a_lock
    })
}

/// The statement up to its last word, if it is a query that can stand inside another.
pub fn subquery(sql: &str) -> Option<&str> {
    let stands_alone = tokens(sql).any(|(_, at)| is_among(&sql[at], &["call", "into"]));
    let (_, last) = tokens(sql).take_while(|(token, _)| *token != Token::Semicolon).last()?;
    (!stands_alone && !writes(sql)).then(|| &sql[..last.end])
}

fn is_among(word: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

/// Each token that is not blank, and where it is.
fn tokens(sql: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut at = 0;
    let all = std::iter::from_fn(move || {
        let (token, length) = (at < sql.len()).then(|| next(&sql.as_bytes()[at..]))?;
        at += length;
        Some((token, at - length..at))
    });
    all.filter(|(token, _)| *token != Token::Blank)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token {
    Blank,
    Word,
    Parameter,
    Semicolon,
    Other,
}

/// The token that `rest` starts with, and its length. What is left open runs to the end.
fn next(rest: &[u8]) -> (Token, usize) {
    let run = |from: usize, keep: fn(u8) -> bool| {
        from + rest[from..].iter().take_while(|&&byte| keep(byte)).count()
    };
    match rest {
        [b'-', b'-', ..] => (Token::Blank, run(2, |byte| !matches!(byte, b'\n' | b'\r'))),
        [b'/', b'*', ..] => (Token::Blank, comment(rest)),
        [b' ' | b'\t'..=b'\r', ..] => (Token::Blank, 1),
        [b';', ..] => (Token::Semicolon, 1),
        [b'e' | b'E', b'\'', ..] => (Token::Other, 1 + quoted(&rest[1..], true)),
        [b'\'', ..] => (Token::Other, quoted(rest, false)),
        [b'"', ..] => (Token::Word, quoted(rest, false)),
        [b'$', b'0'..=b'9', ..] => (Token::Parameter, run(1, |byte| byte.is_ascii_digit())),
        [b'$', ..] => match run(1, |byte| is_letter(byte) || byte.is_ascii_digit()) {
            end if rest.get(end) == Some(&b'$') => {
                let (tag, body) = rest.split_at(end + 1);
                let close = memchr::memmem::find(body, tag);
                (Token::Other, close.map_or(rest.len(), |close| close + 2 * tag.len()))
            }
            _ => (Token::Other, 1),
        },
        [first, ..] if is_letter(*first) => {
            (Token::Word, run(1, |byte| is_letter(byte) || byte.is_ascii_digit() || byte == b'$'))
        }
        _ => (Token::Other, 1),
    }
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn quoted(rest: &[u8], backslash_escapes: bool) -> usize {
    let (quote, mut at) = (rest[0], 1);
    while at < rest.len() {
        at += match rest[at] {
            b'\\' if backslash_escapes => 2,
            byte if byte == quote && rest.get(at + 1) == Some(&quote) => 2,
            byte if byte == quote => return at + 1,
            _ => 1,
        };
    }
    rest.len()
}

/// Postgres's block comments nest.
fn comment(rest: &[u8]) -> usize {
    let (mut depth, mut at) = (0_usize, 0);
    while at < rest.len() {
        match &rest[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] if depth == 1 => return at + 2,
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    rest.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(sql: &str) -> Vec<usize> {
        holes(sql).unwrap().iter().map(|hole| hole.number).collect()
    }

    #[test]
    fn parameters_are_found_outside_strings_names_and_comments() {
        let sql = r#"SELECT $1, '$9''$9', E'\'$9', '\', $2, "$9", a$9, $$ $9 $$, $é$ $$ $9 $é$ -- $9
                     /* /* $9 */ $9 */ , $10;"#;
        assert_eq!(numbers(sql), [1, 2, 10]);
    }

    #[test]
    fn data_statements_pass_however_they_begin() {
        for sql in [
            "((select 1))",
            "-- why\r\nWITH a AS (SELECT 1) TABLE a ; ",
            "SELECT * FROM pg_settings",
        ] {
            assert_eq!(holes(sql), Ok(vec![]), "{sql}");
        }
    }

    #[test]
    fn transaction_control_is_refused_however_it_is_hidden() {
        for sql in [
            "COMMIT",
            "/*x*/ END",
            "/*/* select */*/commit",
            "--\rabort",
            "SET a = 1",
            "DO $$ $$",
            "",
        ] {
            assert_eq!(holes(sql), Err(Refusal::NotData), "{sql}");
        }
        for sql in ["SELECT 1; COMMIT", r"SELECT '\'; COMMIT --'", ";COMMIT"] {
            assert_eq!(holes(sql), Err(Refusal::Several), "{sql}");
        }
    }

    #[test]
    fn a_lock_or_a_string_is_no_write() {
        assert!(writes("WITH a AS (INSERT INTO t VALUES (1) RETURNING *) TABLE a"));
        assert!(!writes("SELECT 'delete', \"update\" FROM t FOR NO KEY UPDATE"));
    }

    #[test]
    fn only_a_query_that_does_not_write_is_a_subquery() {
        assert_eq!(subquery("SELECT ';' FOR UPDATE -- why\n;"), Some("SELECT ';' FOR UPDATE"));
        for sql in ["CALL f()", "SELECT 1 INTO t", "WITH a AS (DELETE FROM t) SELECT 1"] {
            assert_eq!(subquery(sql), None, "{sql}");
        }
    }

    #[test]
    fn a_quoted_name_is_no_keyword() {
        assert_eq!(holes(r#""""WITH"#), Err(Refusal::NotData));
    }

    #[test]
    fn changing_a_setting_is_refused() {
        for sql in [
            "SELECT pg_catalog.SET_CONFIG('a', 'b', true)",
            "UPDATE pg_catalog.pg_settings SET setting = 1",
        ] {
            assert_eq!(holes(sql), Err(Refusal::Settings), "{sql}");
        }
    }
}
