//! Records as both inboxes store them: postcard, so fields go by position.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{InboxError, Result};
use crate::event::Event;

pub fn decode_event(bytes: &[u8]) -> Result<Event> {
    decode_grown("event", bytes)
}

/// An event or a head from format 1 ends before its last few fields, for which zeros say none.
pub fn decode_grown<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    decode(what, bytes).or_else(|_| decode(what, &[bytes, &[0; 4]].concat()))
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(record, Vec::with_capacity(256)).expect("stored types have known lengths")
}

pub fn decode<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| InboxError::Damaged(what))
}
