//! The SDKs, and the way from `handler new` to a running handler.
