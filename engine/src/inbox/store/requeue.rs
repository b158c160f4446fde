//! Finding and changing many events, a page at a time.

use super::read::Page;
use super::{Reader, Writer};
use crate::event::{Event, Seq};
use crate::inbox::{PAGE, Result};

impl Reader {
    pub fn page_where(&self, from: Seq, wanted: impl Fn(&mut Event) -> bool) -> Result<Page<Seq>> {
        let (mut seqs, mut next) = (Vec::new(), None);
        for found in self.events_from(from)?.take(PAGE) {
            let (seq, mut event) = found?;
            if wanted(&mut event) {
                seqs.push(seq);
            }
            next = Some(seq + 1);
        }
        Ok((seqs, next))
    }
}

impl Writer<'_> {
    /// Passes over any that has been pruned since it was found.
    pub fn edit_each(&mut self, seqs: &[Seq], mut change: impl FnMut(&mut Event)) -> Result<()> {
        seqs.iter().try_for_each(|&seq| self.edit(seq, &mut change))
    }
}
