//! What makes searches quick. It holds nothing that the events do not imply.

use redb::{Table, WriteTransaction};

use super::tables;
use crate::event::{Delivery, Event, Seq};
use crate::inbox::Result;

pub type IndexKey = (u8, u64, u64, u64);

pub struct Index<'t> {
    table: Table<'t, IndexKey, &'static [u8]>,
}

impl<'t> Index<'t> {
    pub fn open(transaction: &'t WriteTransaction) -> Result<Self> {
        Ok(Self { table: transaction.open_table(tables::INDEX)? })
    }

    /// An event has been added or changed. `before` is the deliveries that it had.
    pub fn note(&mut self, seq: Seq, event: &Event, before: &[Delivery]) -> Result<()> {
        Ok(())
    }

    /// An event has been removed.
    pub fn forget(&mut self, seq: Seq, event: &Event) -> Result<()> {
        Ok(())
    }

    /// Ends the transaction's changes. Every event is before `next_seq`.
    pub fn finish(&mut self, events: &Table<Seq, &'static [u8]>, next_seq: Seq) -> Result<()> {
        Ok(())
    }
}
