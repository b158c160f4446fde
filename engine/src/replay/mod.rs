//! Replay: deliberately running stored events through a handler again, or for the first time.
//!
//! This side chooses events and feeds them to the inbox a few at a time, from a cursor that the inbox
//! keeps. The Scheduler runs them when nothing live is waiting.

mod sieve;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

pub use sieve::{Sieve, Verdict};

use crate::config::{Config, LiveConfig};
use crate::event::{Meter, Moment, Name, Seq};
use crate::inbox::{self, Feeding, Inbox, Replay, ReplayState};

/// How many events are due at once: enough to keep every lane busy between two rounds.
const WINDOW: usize = 4_096;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(10);
/// For when a replay is held up, by a paused handler for one.
const WHEN_STALLED: Duration = Duration::from_millis(500);

pub struct Replayer {
    config: LiveConfig,
    inbox: Inbox,
}

/// What is known of a running replay beyond its record. A restart finds it again.
#[derive(Default)]
struct Feed {
    /// Chosen, and not yet due.
    chosen: VecDeque<Seq>,
    /// Where choosing goes on from.
    next: Seq,
    meter: Meter,
    /// When it last got anywhere, and how many had run by then.
    progress: (Moment, u64),
}

impl Replayer {
    pub fn new(config: LiveConfig, inbox: Inbox) -> Self {
        Self { config, inbox }
    }

    pub async fn start(&self, replays: Vec<Replay>) -> inbox::Result<Vec<Replay>> {
        let replays = self.inbox.start_replays(replays).await?;
        for Replay { id, handler, total, .. } in &replays {
            tracing::info!(replay = id, handler = &**handler, events = total, "a replay has begun");
        }
        Ok(replays)
    }

    /// Runs as long as the engine does.
    pub async fn run(&self) {
        let (mut feeds, mut changes) = (HashMap::new(), self.inbox.changes());
        loop {
            let pause = self.round(&mut feeds).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "replays wait for the inbox");
                feeds.clear();
                Some(WHEN_STALLED)
            });
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    /// Feeds each handler's oldest running replay, and says how soon to do so again.
    async fn round(
        &self,
        feeds: &mut HashMap<(Name, u32), Feed>,
    ) -> inbox::Result<Option<Duration>> {
        let (mut running, mut handlers) = (self.inbox.replays().await?, HashSet::new());
        running
            .retain(|it| it.state == ReplayState::Running && handlers.insert(it.handler.clone()));
        feeds.retain(|(handler, id), _| {
            running.iter().any(|it| it.handler == *handler && it.id == *id)
        });
        let (config, mut pauses) = (self.config.load_full(), Vec::new());
        for replay in running {
            let feed = feeds.entry((replay.handler.clone(), replay.id)).or_default();
            pauses.push(self.feed(&config, &replay, feed).await?);
        }
        Ok(pauses.into_iter().min())
    }

    async fn feed(
        &self,
        config: &Config,
        replay: &Replay,
        feed: &mut Feed,
    ) -> inbox::Result<Duration> {
        // As its deliveries do, it waits for a handler that has left the config.
        let Some(sieve) = Sieve::new(config, &replay.handler, &replay.scope) else {
            return Ok(WHEN_STALLED);
        };
        feed.next = feed.next.max(replay.ahead.start);
        let choosing = feed.chosen.len() < WINDOW && feed.next < replay.ahead.end;
        if choosing {
            let (verdicts, next) = sieve.page(&self.inbox, feed.next..replay.ahead.end).await?;
            feed.chosen.extend(verdicts.iter().filter(|it| it.1 == Verdict::Run).map(|it| it.0));
            feed.next = next;
        }

        let now = Moment::now();
        let room = match replay.rate {
            None => WINDOW.saturating_sub(replay.due.len()),
            Some(rate) if feed.meter.ready_at(rate) > now => 0,
            // Few, so that a handler that was held up does not then run many at once.
            Some(rate) => rate
                .burst()
                .min((2 * rate.burst() + sieve.concurrency()).saturating_sub(replay.due.len())),
        };
        let due: Vec<Seq> = feed.chosen.drain(..room.min(feed.chosen.len())).collect();
        if let Some(rate) = replay.rate {
            feed.meter.spend(rate, due.len(), now);
        }
        if !due.is_empty() || choosing || replay.ran != feed.progress.1 {
            feed.progress = (now, replay.ran);
        }

        let next = feed.chosen.front().copied().unwrap_or(feed.next);
        let stalled = now.since(feed.progress.0) > WHEN_STALLED;
        let ending = next >= replay.ahead.end && replay.due.is_empty();
        let overtaken = if stalled { self.inbox.overtaken(replay).await? } else { BTreeSet::new() };
        if !due.is_empty() || ending || !overtaken.is_empty() || next > replay.ahead.start {
            let stored = self.inbox.feed_replay(replay, Feeding { due, next, overtaken }).await?;
            if let Some(Replay { id, handler, ran, failed, state: ReplayState::Finished, .. }) =
                stored
            {
                tracing::info!(
                    replay = id,
                    handler = &*handler,
                    ran,
                    failed,
                    "a replay has finished"
                );
            }
        }
        Ok(match (choosing, stalled) {
            (true, _) => Duration::ZERO,
            (_, true) => WHEN_STALLED,
            _ => BETWEEN_ROUNDS,
        })
    }
}
