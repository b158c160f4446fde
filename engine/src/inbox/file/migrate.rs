//! From format 1 to format 2, which adds tables and queues. Events stay as they were written.
//!
//! The format's number changes last, so a migration that is cut short starts again.

use redb::Database;

use super::index::Index;
use super::journal::WriteTransaction;
use super::{Reader, tables};
use crate::inbox::Result;
use crate::inbox::encoding::encode;
use crate::inbox::queues::{ordering_key, places};

/// Events in one transaction, which holds its changes in memory.
const STRIDE: usize = 100_000;

pub fn from_format_1(database: &Database) -> Result<()> {
    let mut head = Reader::new(database)?.head()?;
    tracing::info!(events = head.next_seq, "migrating the inbox to format 2");
    let unfinished = WriteTransaction::begin(database, None)?;
    unfinished.delete_table(tables::INDEX)?;
    unfinished.commit()?;

    let mut holders = Vec::new();
    for from in (0..head.next_seq).step_by(STRIDE) {
        let transaction = WriteTransaction::begin(database, None)?;
        {
            let (mut index, mut next_seq) = (Index::open(&transaction)?, from);
            let mut queues = transaction.open_table(tables::QUEUES)?;
            for found in Reader::new(database)?.events_from(from)?.take(STRIDE) {
                let (seq, event) = found?;
                index.note(seq, &event, &[])?;
                holders.extend(event.contents().map(|content| (content.request, seq)));
                let key = ordering_key(&event);
                for place in event.deliveries.iter().flat_map(|it| places(seq, key, it)) {
                    queues.insert(place, ())?;
                }
                next_seq = seq + 1;
            }
            let events = transaction.open_table(tables::EVENTS)?;
            index.finish(&events, next_seq)?;
        }
        transaction.commit()?;
    }

    let transaction = WriteTransaction::begin(database, None)?;
    holders.sort_unstable();
    // Format 1 kept the request of a copy that gave way. No erasure would find it.
    let mut needed = holders.iter().map(|holder| holder.0).peekable();
    for request in 0..head.next_request {
        while needed.next_if(|&id| id < request).is_some() {}
        if needed.peek() != Some(&request) {
            tables::remove_blob(&mut transaction.open_table(tables::REQUESTS)?, request)?;
        }
    }
    for sharing in holders.chunk_by(|a, b| a.0 == b.0).filter(|sharing| sharing.len() > 1) {
        let seqs: Vec<_> = sharing.iter().map(|holder| holder.1).collect();
        transaction.open_table(tables::SHARED)?.insert(sharing[0].0, &*encode(&seqs))?;
    }
    head.live_bytes = transaction.stats()?.stored_bytes();
    head.never_erased = true;
    tables::create(&transaction, &head)?;
    Ok(transaction.commit()?)
}
