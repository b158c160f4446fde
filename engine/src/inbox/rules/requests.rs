//! A request is stored for as long as any event that has its body refers to it.

use super::Records;
use crate::event::{Event, PackedRequest, Request, Seq};
use crate::inbox::{InboxError, Result};

/// Stores a request for the events that refer to it, if any do. One that also carries a copy of
/// an erased event is cut down first, so that the copy never touches the file.
pub(super) fn put_request(
    records: &mut dyn Records,
    id: u64,
    mut request: PackedRequest,
    holders: &[Seq],
    carries_erased: bool,
) -> Result<()> {
    if holders.is_empty() {
        return Ok(());
    }
    if carries_erased {
        request = parts_held(records, id, &request.0, holders)?.pack();
    }
    records.store_request(id, request, holders)
}

/// Removes a request that `holder` referred to, unless an event still needs it. True if one does.
pub(super) fn release_request(records: &mut dyn Records, id: u64, holder: Seq) -> Result<bool> {
    // Events expire oldest first, so the last is the likeliest to be left.
    for &seq in records.holders(id, holder)?.iter().rev() {
        if with_body(records, seq)?.is_some_and(|it| it.contents().any(|it| it.request == id)) {
            return Ok(true);
        }
    }
    records.remove_request(id).map(|()| false)
}

/// Leaves of a request only what events still need, and the headers that are not `unwanted`.
pub fn cut_request(
    records: &mut dyn Records,
    id: u64,
    holder: Seq,
    unwanted: impl Fn(&[u8]) -> bool,
) -> Result<()> {
    if !release_request(records, id, holder)? {
        return Ok(());
    }
    let holders = records.holders(id, holder)?;
    let mut request = parts_held(records, id, &records.request(id)?.0, &holders)?;
    request.headers.retain(|(name, value)| !unwanted(name.as_bytes()) && !unwanted(value));
    records.remove_request(id)?;
    records.store_request(id, request.pack(), &holders)
}

fn parts_held(records: &dyn Records, id: u64, packed: &[u8], holders: &[Seq]) -> Result<Request> {
    let mut places = Vec::new();
    for &seq in holders {
        let Some(event) = with_body(records, seq)? else { continue };
        places.extend(event.contents().filter(|it| it.request == id).map(|it| it.json.clone()));
    }
    Ok(Request::unpack(packed).ok_or(InboxError::Damaged("request"))?.cut_to(&places))
}

fn with_body(records: &dyn Records, seq: Seq) -> Result<Option<Event>> {
    Ok(records.get(seq)?.filter(|event| event.gone.is_none()))
}
