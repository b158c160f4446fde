//! When the engine was not listening.
//!
//! A small file holds the gaps, and its modification time is the heartbeat. That is not synced, so
//! after a power cut a gap may seem to start earlier than it did.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::admin::api::{Gap, GapCause};
use crate::data_dir::{DataDir, write_private};
use crate::event::Moment;

const MOST_GAPS: usize = 50;

pub struct Listening {
    path: PathBuf,
    pub since: Moment,
    /// Newest first.
    pub gaps: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    gaps: Vec<Gap>,
    stopped_at: Option<Moment>,
}

impl Listening {
    /// Notes the gap that ends now. `last_event` is when the newest stored event arrived.
    pub fn start(data_dir: &DataDir, last_event: Option<Moment>, now: Moment) -> Self {
        let mut this =
            Self { path: data_dir.0.join("listening.json"), since: now, gaps: Vec::new() };
        let record = fs::read(&this.path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let (from, cause) = match &record {
            Some(Record { stopped_at: Some(at), .. }) => (Some(*at), GapCause::Stopped),
            Some(Record { stopped_at: None, .. }) => (this.last_beat(), GapCause::Crashed),
            None => (last_event, GapCause::Unknown),
        };
        let gap = from.map(|from| Gap { from: from.min(now), to: now, cause });
        let earlier = record.into_iter().flat_map(|record| record.gaps);
        this.gaps = gap.into_iter().chain(earlier).take(MOST_GAPS).collect();
        if let Some(Gap { from, to, cause }) = gap {
            tracing::info!(%from, %to, ?cause, "the engine was not listening");
        }
        this.save(None);
        this
    }

    pub async fn beat(&self) {
        let path = self.path.clone();
        // If it fails, the next gap only seems longer.
        let touch = move || File::open(path)?.set_modified(SystemTime::now());
        let _ = tokio::task::spawn_blocking(touch).await;
    }

    /// The gap starts at the last beat, since the port closed before the drain.
    pub fn sign_off(&self) {
        self.save(self.last_beat());
    }

    fn last_beat(&self) -> Option<Moment> {
        let modified = fs::metadata(&self.path).and_then(|file| file.modified()).ok()?;
        Timestamp::try_from(modified).ok().map(Moment::from)
    }

    fn save(&self, stopped_at: Option<Moment>) {
        let record = Record { gaps: self.gaps.clone(), stopped_at };
        let json = serde_json::to_vec(&record).expect("a record is plain data");
        if let Err(error) = write_private(&self.path, &json) {
            tracing::warn!(%error, "cannot note when the engine was listening");
        }
    }
}
