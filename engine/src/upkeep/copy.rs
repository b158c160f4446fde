//! Compaction and backup: one copy, which ends up in the inbox's place or with the caller.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::{Stream, stream};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Turn, Upkeep, Watcher, blocking};
use crate::faults;
use crate::inbox::{Step, room_for_copy};

/// A caller that takes nothing for this long would keep erasures waiting.
const CALLER_PATIENCE: Duration = Duration::from_mins(1);
/// What a copy leaves above the reserve, so that it fails before intake does.
const HEADROOM: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Compacted {
    pub file_bytes_before: u64,
    pub file_bytes: u64,
    /// Postgres does not tell.
    pub live_bytes: Option<u64>,
}

impl Upkeep {
    pub async fn compact(&self, watcher: &Watcher) -> anyhow::Result<Compacted> {
        let turn = self.turn(watcher).await?;
        self.require_room().await?;
        let file_bytes_before = self.inbox.summary().await?.file_bytes;
        self.rewrite(&turn, watcher).await?;
        let after = self.inbox.summary().await?;
        tracing::info!(file_bytes_before, file_bytes = after.file_bytes, "compacted the inbox");
        Ok(Compacted {
            file_bytes_before,
            file_bytes: after.file_bytes,
            live_bytes: after.live_bytes,
        })
    }

    /// The steps of a copy, as [`Frames`] reads them. Dropping the stream cancels it.
    pub fn backup(self: Arc<Self>) -> impl Stream<Item = Bytes> {
        let (caller, mut frames) = mpsc::channel(2);
        actix::spawn(async move {
            if let Err(error) = self.send_copy(caller.clone()).await {
                let _ = caller.send(frame(&Err(format!("{error:#}")))).await;
            }
        });
        stream::poll_fn(move |context| frames.poll_recv(context))
    }

    pub(super) async fn require_room(&self) -> anyhow::Result<()> {
        let summary = self.inbox.summary().await?;
        // Only a file is copied.
        let Some(live_bytes) = summary.live_bytes else { return Ok(()) };
        let needed = room_for_copy(live_bytes, summary.file_bytes) + HEADROOM;
        self.config.load().space()?.require(needed, "a new copy of the inbox")
    }

    /// Replaces the file with one that has only ever held the live rows. Postgres only vacuums.
    pub(super) async fn rewrite(&self, turn: &Turn, watcher: &Watcher) -> anyhow::Result<()> {
        if self.inbox.vacuum().await? {
            return Ok(());
        }
        let (inbox, config) = (self.inbox.clone(), self.config.clone());
        let (turn, watcher) = (turn.clone(), watcher.clone());
        blocking(move || {
            let (_turn, mut copy) = (turn, inbox.copy()?);
            let draft = copy.draft()?;
            loop {
                let step = copy.step()?;
                draft.apply(&step)?;
                faults::point("mid-copy");
                watcher.report("rewriting the inbox", step.done, step.total)?;
                config.load().space()?.require(HEADROOM, "the rest of the copy")?;
                if step.is_last {
                    return Ok(copy.swap_in(draft)?);
                }
            }
        })
        .await
    }

    async fn send_copy(&self, caller: mpsc::Sender<Bytes>) -> anyhow::Result<()> {
        let turn = self.turn(&Watcher::default()).await?;
        let (inbox, runtime) = (self.inbox.clone(), Handle::current());
        blocking(move || {
            let (_turn, mut copy) = (turn, inbox.copy()?);
            loop {
                let step = copy.step()?;
                let is_last = step.is_last;
                faults::point("mid-copy");
                let sent = runtime.block_on(caller.send_timeout(frame(&Ok(step)), CALLER_PATIENCE));
                sent.map_err(|_| anyhow!("the backup's file was not written for a minute"))?;
                if is_last {
                    return Ok(());
                }
            }
        })
        .await
    }
}

type Frame = Result<Step, String>;

/// Its length, and then itself.
fn frame(frame: &Frame) -> Bytes {
    let mut bytes = postcard::to_extend(frame, vec![0; 8]).expect("a Vec takes any length");
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_be_bytes());
    bytes.into()
}

/// Reads what [`Upkeep::backup`] sends.
pub struct Frames {
    response: reqwest::Response,
    unread: BytesMut,
}

impl Frames {
    pub fn new(response: reqwest::Response) -> Self {
        Self { response, unread: BytesMut::new() }
    }

    pub async fn next(&mut self) -> anyhow::Result<Step> {
        let length = self.take(8).await?.get_u64();
        let frame: Frame = postcard::from_bytes(&self.take(length.try_into()?).await?)
            .map_err(|_| crate::inbox::InboxError::OtherVersion)?;
        frame.map_err(|error| anyhow!(error))
    }

    async fn take(&mut self, length: usize) -> anyhow::Result<BytesMut> {
        const CUT_SHORT: &str = "hookmoor stopped before the backup was whole";
        while self.unread.len() < length {
            let Some(chunk) = self.response.chunk().await.context(CUT_SHORT)? else {
                bail!(CUT_SHORT)
            };
            self.unread.extend_from_slice(&chunk);
        }
        Ok(self.unread.split_to(length))
    }
}
