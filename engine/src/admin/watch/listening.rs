//! When the engine was not listening.
//!
//! A small file holds the gaps, and its modification time is the heartbeat. That is not synced, so
//! after a power cut a gap may seem to start earlier than it did. Nodes that share an inbox have their
//! heartbeats there instead.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::admin::api::{Gap, GapCause};
use crate::data_dir::{DataDir, write_private};
use crate::event::Moment;
use crate::inbox::Member;

const MOST_GAPS: usize = 50;

pub struct Listening {
    /// None where the inbox is shared.
    path: Option<PathBuf>,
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
        let path = data_dir.0.join("listening.json");
        let record = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let mut this = Self { path: Some(path), since: now, gaps: Vec::new() };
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

    pub fn among_others(now: Moment) -> Self {
        Self { path: None, since: now, gaps: Vec::new() }
    }

    pub async fn beat(&self) {
        let Some(path) = self.path.clone() else { return };
        // If it fails, the next gap only seems longer.
        let touch = move || File::open(path)?.set_modified(SystemTime::now());
        let _ = tokio::task::spawn_blocking(touch).await;
    }

    /// The gap starts at the last beat, since the port closed before the drain.
    pub fn sign_off(&self) {
        self.save(self.last_beat());
    }

    fn last_beat(&self) -> Option<Moment> {
        let modified = fs::metadata(self.path.as_ref()?).and_then(|file| file.modified()).ok()?;
        Timestamp::try_from(modified).ok().map(Moment::from)
    }

    fn save(&self, stopped_at: Option<Moment>) {
        let Some(path) = &self.path else { return };
        let record = Record { gaps: self.gaps.clone(), stopped_at };
        let json = serde_json::to_vec(&record).expect("a record is plain data");
        if let Err(error) = write_private(path, &json) {
            tracing::warn!(%error, "cannot note when the engine was listening");
        }
    }
}

/// The times in which none of these nodes, which are oldest first, was receiving. Newest first.
pub fn gaps_between(members: &[Member]) -> Vec<Gap> {
    let (mut gaps, mut latest) = (Vec::new(), None::<&Member>);
    for member in members.iter().filter(|member| member.receives) {
        if let Some(last) = latest.filter(|last| last.seen_at < member.started_at) {
            let cause = if last.signed_off { GapCause::Stopped } else { GapCause::Crashed };
            gaps.push(Gap { from: last.seen_at, to: member.started_at, cause });
        }
        if member.alive {
            break;
        }
        latest = latest.filter(|last| last.seen_at > member.seen_at).or(Some(member));
    }
    gaps.into_iter().rev().take(MOST_GAPS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_a_time_that_no_receiving_node_covers() {
        let member = |started, seen| Member {
            started_at: Moment::from_millis(started),
            seen_at: Moment::from_millis(seen),
            receives: true,
            ..Member::default()
        };
        let members = [
            Member { receives: false, alive: true, ..member(0, 99) },
            Member { signed_off: true, ..member(1, 20) },
            member(2, 5),
            member(10, 15),
            member(30, 40),
            Member { alive: true, ..member(50, 98) },
            Member { alive: true, ..member(99, 99) },
        ];
        let gaps = gaps_between(&members).into_iter();
        assert_eq!(
            gaps.map(|gap| (gap.from.millis(), gap.to.millis(), gap.cause)).collect::<Vec<_>>(),
            [(40, 50, GapCause::Crashed), (20, 30, GapCause::Stopped)]
        );
    }
}
