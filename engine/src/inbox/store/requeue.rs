//! Selecting deliveries that have ended, and queueing them again.

use super::read::Page;
use super::tables::Queue;
use super::{Reader, Store, Writer};
use crate::event::{Moment, Seq};
use crate::inbox::{PAGE, Result, Selection};

impl Store {
    /// A page of the events that have selected deliveries, and where the next page starts.
    pub fn select(&self, which: &Selection, from: Seq) -> Result<(Vec<Seq>, Option<Seq>)> {
        match which {
            Selection::DeadOf { id, .. } => {
                Ok((self.find(id)?.iter().map(|found| found.0).collect(), None))
            }
            Selection::Dead { handler } => self.read(|reader| reader.dead_page(handler, from)),
            Selection::Lost { .. } => self.read(|reader| reader.scan_page(which, from)),
        }
    }
}

impl Reader {
    fn dead_page(&self, handler: &str, from: Seq) -> Result<Page<Seq>> {
        let seqs: Vec<Seq> =
            self.queued(Queue::Dead, handler, from..Seq::MAX)?.take(PAGE).collect::<Result<_>>()?;
        let next = seqs.get(PAGE - 1).map(|last| last + 1);
        Ok((seqs, next))
    }

    fn scan_page(&self, which: &Selection, from: Seq) -> Result<Page<Seq>> {
        let (mut seqs, mut next) = (Vec::new(), None);
        for found in self.events_from(from)?.take(PAGE) {
            let (seq, event) = found?;
            if event.deliveries.iter().any(|delivery| which.includes(delivery)) {
                seqs.push(seq);
            }
            next = Some(seq + 1);
        }
        Ok((seqs, next))
    }
}

impl Writer<'_> {
    pub fn requeue(&mut self, seqs: &[Seq], which: &Selection) -> Result<u64> {
        let (now, mut count) = (Moment::now(), 0);
        for &seq in seqs {
            self.edit(seq, |event| {
                for delivery in
                    event.deliveries.iter_mut().filter(|delivery| which.includes(delivery))
                {
                    delivery.requeue(now);
                    count += 1;
                }
            })?;
        }
        Ok(count)
    }
}
