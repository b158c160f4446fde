//! From format 1 to format 2, which adds tables and queues. Events stay as they were written.
//!
//! The format's number changes last, so a migration that is cut short starts again.

use redb::Database;

use super::index::Index;
use super::{Reader, tables};
use crate::inbox::Result;

/// Events in one transaction, which holds its changes in memory.
const STRIDE: usize = 100_000;

pub fn from_format_1(database: &Database) -> Result<()> {
    let head = Reader::new(database)?.head()?;
    tracing::info!(events = head.next_seq, "migrating the inbox to format 2");
    for from in (0..head.next_seq).step_by(STRIDE) {
        let mut transaction = database.begin_write()?;
        transaction.set_quick_repair(true);
        if from == 0 {
            transaction.delete_table(tables::INDEX)?;
        }
        {
            let (mut index, mut next_seq) = (Index::open(&transaction)?, from);
            for found in Reader::new(database)?.events_from(from)?.take(STRIDE) {
                let (seq, event) = found?;
                index.note(seq, &event, &[])?;
                next_seq = seq + 1;
            }
            index.finish(&transaction.open_table(tables::EVENTS)?, next_seq)?;
        }
        transaction.commit()?;
    }
    let mut transaction = database.begin_write()?;
    transaction.set_quick_repair(true);
    tables::create(&transaction, &head)?;
    Ok(transaction.commit()?)
}
