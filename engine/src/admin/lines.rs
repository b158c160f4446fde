//! Answers that come a JSON line at a time, so that long work can show progress and be cancelled.
//!
//! The status has gone out before the work can fail, so a failure is a last line of `{"error": …}`.

use std::convert::Infallible;
use std::fmt::Display;
use std::marker::PhantomData;

use actix_web::HttpResponse;
use anyhow::{Context, bail};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::api::Problem;

pub const MEDIA_TYPE: &str = "application/jsonl";

/// The stream is dropped when the caller goes away.
pub fn respond<T: Serialize, E: Display>(
    items: impl Stream<Item = Result<T, E>> + 'static,
) -> HttpResponse {
    let lines = items.map(|item| {
        let json = match item {
            Ok(item) => serde_json::to_vec(&item),
            Err(error) => serde_json::to_vec(&Problem { error: format!("{error:#}") }),
        };
        let mut line = json.expect("documents are plain data");
        line.push(b'\n');
        Ok::<_, Infallible>(Bytes::from(line))
    });
    HttpResponse::Ok().content_type(MEDIA_TYPE).streaming(lines)
}

/// Reads what [`respond`] writes.
pub struct Lines<T> {
    response: reqwest::Response,
    unread: BytesMut,
    item: PhantomData<T>,
}

impl<T: DeserializeOwned> Lines<T> {
    pub(super) fn new(response: reqwest::Response) -> Self {
        Self { response, unread: BytesMut::new(), item: PhantomData }
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<T>> {
        let mut searched = 0;
        let line = loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread[searched..]) {
                break self.unread.split_to(searched + end + 1);
            }
            searched = self.unread.len();
            let chunk = self.response.chunk().await;
            match chunk.context("hookmoor stopped before it had finished answering")? {
                Some(chunk) => self.unread.extend_from_slice(&chunk),
                None => return Ok(None),
            }
        };
        if line.starts_with(br#"{"error":"#) {
            bail!(serde_json::from_slice::<Problem>(&line)?.error);
        }
        Ok(Some(serde_json::from_slice(&line)?))
    }
}
