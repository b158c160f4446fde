//! A request is stored for as long as any event that has its body refers to it.

use super::Writer;
use super::tables::{self, SHARED, decode, encode};
use crate::event::{Event, PackedRequest, Request, Seq};
use crate::inbox::{InboxError, Result};
use redb::ReadableTable;

impl Writer<'_> {
    /// Stores a request for the events that refer to it, if any do. One that also carries a copy of
    /// an erased event is cut down first, so that the copy never touches the file.
    pub(super) fn put_request(
        &mut self,
        id: u64,
        mut request: PackedRequest,
        holders: &[Seq],
        carries_erased: bool,
    ) -> Result<()> {
        if holders.is_empty() {
            return Ok(());
        }
        if carries_erased {
            request = self.parts_held(id, &request.0, holders)?.pack();
        }
        if holders.len() > 1 {
            self.transaction.open_table(SHARED)?.insert(id, &*encode(&holders))?;
        }
        self.head.next_request = id + 1;
        tables::put_blob(&mut self.requests, id, &request.0)
    }

    /// Removes a request that `holder` referred to, unless an event still needs it. True if one does.
    pub(super) fn release_request(&mut self, id: u64, holder: Seq) -> Result<bool> {
        // Events expire oldest first, so the last is the likeliest to be left.
        for &seq in self.holders(id, holder)?.iter().rev() {
            if self.with_body(seq)?.is_some_and(|it| it.contents().any(|it| it.request == id)) {
                return Ok(true);
            }
        }
        self.transaction.open_table(SHARED)?.remove(id)?;
        tables::remove_blob(&mut self.requests, id).map(|()| false)
    }

    /// Leaves of a request only what events still need, and the headers that are not `unwanted`.
    pub fn cut_request(
        &mut self,
        id: u64,
        holder: Seq,
        unwanted: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        if !self.release_request(id, holder)? {
            return Ok(());
        }
        let stored = tables::blob(&self.requests, id)?;
        let mut request = self.parts_held(id, &stored, &self.holders(id, holder)?)?;
        request.headers.retain(|(name, value)| !unwanted(name.as_bytes()) && !unwanted(value));
        tables::remove_blob(&mut self.requests, id)?;
        tables::put_blob(&mut self.requests, id, &request.pack().0)
    }

    fn parts_held(&self, id: u64, packed: &[u8], holders: &[Seq]) -> Result<Request> {
        let mut places = Vec::new();
        for &seq in holders {
            let Some(event) = self.with_body(seq)? else { continue };
            places.extend(event.contents().filter(|it| it.request == id).map(|it| it.json.clone()));
        }
        Ok(Request::unpack(packed).ok_or(InboxError::Damaged("request"))?.cut_to(&places))
    }

    fn holders(&self, id: u64, known: Seq) -> Result<Vec<Seq>> {
        let shared = self.transaction.open_table(SHARED)?;
        let listed = shared.get(id)?.map(|list| decode("shared request", list.value()));
        listed.unwrap_or_else(|| Ok(vec![known]))
    }

    fn with_body(&self, seq: Seq) -> Result<Option<Event>> {
        Ok(tables::event_if_kept(&self.events, seq)?.filter(|event| event.gone.is_none()))
    }
}
