//! Which queued rows can share a statement without changing what any row ends up holding.
//!
//! Each table gets its rows in the order queued, and so does each event. Only rows of different
//! events, for different tables, ever pass each other.

use std::collections::{HashMap, HashSet};

use super::upsert::{Row, Table};

/// The statements to send, in order.
pub(super) fn plan<'a>(
    rows: &'a [Row],
    tables: &HashMap<String, Table>,
    merge: bool,
) -> Vec<Vec<&'a Row>> {
    let mut statements: Vec<Vec<&Row>> = Vec::new();
    // Each table's latest statement, and the keys in it.
    let mut latest: HashMap<u32, (usize, HashSet<&[_]>)> = HashMap::new();
    // The first statement that any row may join, and the one that the previous row went to.
    let (mut barrier, mut previous) = (0, 0);

    for row in rows {
        let table = &tables[&row.shape.table];
        let key = &row.texts[..row.shape.key_length];
        let earliest = if row.follows { previous.max(barrier) } else { barrier };
        if let Some((index, keys)) = latest.get_mut(&table.identity)
            && *index >= earliest
            && statements[*index][0].shape == row.shape
            // One statement cannot write a row twice, and dropping the first write would hide its failure.
            && (key.is_empty() || keys.insert(key))
        {
            statements[*index].push(row);
            previous = *index;
            continue;
        }
        previous = statements.len();
        statements.push(vec![row]);
        latest.insert(table.identity, (previous, HashSet::from([key])));
        if table.watched || !merge {
            barrier = statements.len();
        }
    }
    statements
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::contract::{Column, OnConflict, Value};

    /// Events are split by `|`, and `a1` is key 1 of table `a`. `A` is `a` by another name, and `t` has a trigger.
    fn planned(events: &str) -> String {
        let table = |(name, identity, watched): (&str, _, _)| {
            (name.to_owned(), Table { identity, watched, ..Table::default() })
        };
        let tables =
            [("a", 1, false), ("A", 1, false), ("b", 2, false), ("t", 3, true)].map(table).into();
        let row = |(index, word): (usize, &str)| {
            let key = vec![Column { name: "id".into(), value: Value::Text(word[1..].into()) }];
            Row { follows: index > 0, ..Row::new(word[..1].into(), key, vec![], OnConflict::Keep) }
        };
        let rows: Vec<Row> = events
            .split('|')
            .flat_map(|event| event.split_whitespace().enumerate().map(row))
            .collect();
        let word = |row: &&Row| format!("{}{}", row.shape.table, row.texts[0].as_ref().unwrap());
        let statement = |rows: Vec<&Row>| rows.iter().map(word).collect::<Vec<_>>().join(" ");
        plan(&rows, &tables, true).into_iter().map(statement).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn events_that_write_the_same_tables_share_a_statement_for_each() {
        assert_eq!(planned("a1 b1 | a2 b2 | a3"), "a1 a2 a3; b1 b2");
    }

    #[test]
    fn a_repeated_key_starts_a_new_statement() {
        assert_eq!(planned("a1 | a2 | a1 | a3"), "a1 a2; a1 a3");
    }

    #[test]
    fn an_events_rows_keep_their_order() {
        assert_eq!(planned("a1 | b1 a2"), "a1; b1; a2");
    }

    #[test]
    fn a_table_keeps_its_order_under_two_names() {
        assert_eq!(planned("a1 | A2 | a2"), "a1; A2; a2");
    }

    #[test]
    fn nothing_passes_a_table_with_a_trigger() {
        assert_eq!(planned("a1 | t1 | t2 | a2 | a3"), "a1; t1; t2; a2 a3");
    }
}
