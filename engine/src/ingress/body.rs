//! Reading bodies within a bound on memory.
//!
//! A small body is held in memory, with a permit taken as its bytes arrive. Any other is spooled to a
//! nameless file, and waits for a permit only once it is whole. So a stalled upload holds no memory
//! that another sender needs, and no two bodies can each hold half of what both need.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use actix_web::web::Payload;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::config::Config;
use crate::providers::Refusal;
use crate::verifier::unavailable;

const SMALL: usize = 256 << 10;
const SMALL_MEMORY: usize = 32 << 20;
const LARGE_MEMORY: usize = 32 << 20;
const MOST_SPOOLED: u64 = 2 << 30;
/// A body may pause this long, and take the second in all.
const PAUSE: Duration = Duration::from_secs(15);
const IN_ALL: Duration = Duration::from_mins(2);

pub struct Bodies {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    spooled: AtomicU64,
}

impl Default for Bodies {
    fn default() -> Self {
        let (small, large) = (Semaphore::new(SMALL_MEMORY), Semaphore::new(LARGE_MEMORY));
        Self { small: Arc::new(small), large: Arc::new(large), spooled: AtomicU64::new(0) }
    }
}

pub struct Upload {
    payload: Payload,
    declared: Option<usize>,
    limit: usize,
    received: usize,
    deadline: Instant,
}

impl Upload {
    pub fn new(payload: Payload, declared: Option<usize>, limit: usize) -> Self {
        Self { payload, declared, limit, received: 0, deadline: Instant::now() + IN_ALL }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let chunk = match timeout_at(self.deadline.min(Instant::now() + PAUSE), self.payload.next())
            .await
        {
            Ok(chunk) => chunk.transpose().map_err(|error| Refusal {
                status: 400,
                reason: "incomplete_body",
                detail: format!("the body was cut short: {error}"),
            })?,
            Err(_) => {
                return Err(unavailable(
                    "slow_body",
                    format!("the body stalled after {} bytes", self.received),
                ));
            }
        };
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        self.within_limit(self.received).map(|()| chunk)
    }

    fn within_limit(&self, size: usize) -> Result<(), Refusal> {
        if size <= self.limit {
            return Ok(());
        }
        let detail = format!(
            "the body is over {} bytes; raise the source's `max_body` to accept it",
            self.limit
        );
        Err(Refusal { status: 413, reason: "too_large", detail })
    }
}

impl Bodies {
    pub async fn read(
        &self,
        upload: &mut Upload,
        config: &Config,
    ) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
        let declared = upload.declared.unwrap_or(0);
        upload.within_limit(declared)?;
        let take =
            |bytes: usize| self.small.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok();
        let (mut body, mut permit) =
            (BytesMut::new(), take(0).expect("no permits are always free"));
        while let Some(chunk) = upload.next().await? {
            let Some(more) =
                (declared.max(upload.received) <= SMALL).then(|| take(chunk.len())).flatten()
            else {
                let mut spool = Spool::new(self, config)?;
                spool.write(&body)?;
                spool.write(&chunk)?;
                drop((body, chunk, permit));
                return spool.finish(upload).await;
            };
            permit.merge(more);
            if body.is_empty() && chunk.len() == declared {
                return Ok((chunk, permit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((body.freeze(), permit))
    }
}

struct Spool<'a> {
    bodies: &'a Bodies,
    config: &'a Config,
    file: File,
    size: u64,
}

impl<'a> Spool<'a> {
    fn new(bodies: &'a Bodies, config: &'a Config) -> Result<Self, Refusal> {
        let file =
            tempfile::tempfile_in(&config.fixed.data_dir.0).map_err(|error| disk_error(&error))?;
        Ok(Self { bodies, config, file, size: 0 })
    }

    /// On the HTTP thread: it only copies a chunk into the page cache. Were it to wait for another
    /// thread, every connection would meanwhile fill its buffers.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let length = bytes.len() as u64;
        self.size += length;
        let all = self.bodies.spooled.fetch_add(length, Ordering::Relaxed) + length;
        let space = self.config.space().map_err(|error| disk_error(&error))?;
        // Unverified bytes may take at most half of what is free, so that events still fit.
        if self.size > SMALL as u64 && (all > MOST_SPOOLED || !space.fits(all)) {
            return Err(unavailable(
                "overloaded",
                "there is no room for another large body while the others arrive".into(),
            ));
        }
        self.file.write_all(bytes).map_err(|error| disk_error(&error))
    }

    async fn finish(
        mut self,
        upload: &mut Upload,
    ) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
        while let Some(chunk) = upload.next().await? {
            self.write(&chunk)?;
        }
        let size = upload.received;
        let share = size.min(LARGE_MEMORY).try_into().expect("the budget fits in 32 bits");
        let permit =
            self.bodies.large.clone().acquire_many_owned(share).await.expect("it is never closed");
        let file = self.file.try_clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut body = vec![0; size];
            file?.read_exact_at(&mut body, 0).map(|()| body)
        });
        let body = read.await.unwrap_or_else(|panic| Err(panic.into()));
        Ok((body.map_err(|error| disk_error(&error))?.into(), permit))
    }
}

impl Drop for Spool<'_> {
    fn drop(&mut self) {
        self.bodies.spooled.fetch_sub(self.size, Ordering::Relaxed);
    }
}

fn disk_error(error: &io::Error) -> Refusal {
    unavailable("not_stored", format!("cannot spool the body in the data folder: {error}"))
}
