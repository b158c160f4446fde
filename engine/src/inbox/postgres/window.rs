//! The front of one handler's queues, read into memory for the chooser.
//!
//! Each queue is read from its start, so whatever is left out comes after all that is there.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::rows::{bound, maybe_number, number, signed};
use super::session::Session;
use crate::event::Seq;
use crate::inbox::choice::{MOST_IN_THE_WAY, Queues, Waiting};
use crate::inbox::encoding::decode;
use crate::inbox::lease::Held;
use crate::inbox::queues::{Place, Queue};
use crate::inbox::{Ask, Replay, Result};

/// Of the queues by ordering key, shared among the keys.
const MOST_KEYED: usize = 4_096;
const KEYED: [Queue; 3] = [Queue::Behind, Queue::Interrupted, Queue::Retrying];

const FRONTS: &str = "
    SELECT front.* FROM unnest($2::int2[], $3::int8[]) AS wanted (q, most), LATERAL (
        SELECT queue, rank, seq, ordering_key, alone FROM queues WHERE owner = $1 AND queue = q ORDER BY rank, seq LIMIT most
    ) front";

/// A step for each key, however many deliveries it has.
const KEYS_BEHIND: &str = "
    WITH RECURSIVE keys (key) AS (
        (SELECT rank FROM queues WHERE owner = $1 AND queue = $2 ORDER BY rank LIMIT 1)
        UNION ALL
        SELECT (SELECT rank FROM queues WHERE owner = $1 AND queue = $2 AND rank > key ORDER BY rank LIMIT 1)
        FROM keys WHERE key IS NOT NULL
    ) SELECT key FROM keys WHERE key IS NOT NULL";

const FRONTS_BY_KEY: &str = "
    SELECT front.* FROM unnest($2::int2[]) AS q, unnest($3::int8[]) AS key, LATERAL (
        SELECT queue, rank, seq, ordering_key, alone, row_number() OVER (ORDER BY seq) = $4
        FROM queues WHERE owner = $1 AND queue = q AND rank = key ORDER BY seq LIMIT $4
    ) front";

#[derive(Default)]
pub struct Window {
    owner: u64,
    places: BTreeSet<Place>,
    waiting: HashMap<Seq, (Option<u64>, bool)>,
    /// The last that was read of some key's queue. It stands for those that were not, so it stays.
    sentinels: HashSet<Seq>,
    replay: Option<Replay>,
    /// The ordering keys of the replay's events.
    replayed: HashMap<Seq, Option<u64>>,
}

impl Window {
    pub async fn read(
        session: &mut Session,
        owner: i64,
        held: &Held,
        ask: Ask,
        replaying: bool,
    ) -> Result<Self> {
        let mut window = Self { owner: owner.cast_unsigned(), ..Self::default() };
        // The chooser stops before it has gone through this many.
        let reach = bound(held.len() + ask.count + MOST_IN_THE_WAY + 1);
        let fronts = [(Queue::Arrivals, reach), (Queue::Timers, reach), (Queue::Blocked, 1)];
        let (queues, most): (Vec<i16>, Vec<i64>) = fronts
            .into_iter()
            .chain(KEYED.map(|queue| (queue, 1)))
            .map(|(queue, most)| (queue as i16, most))
            .unzip();
        for row in session.fetch(sqlx::query(FRONTS).bind(owner).bind(queues).bind(most)).await? {
            window.add(&row)?;
        }
        if replaying && ask.replay {
            window.read_replay(session, reach).await?;
        }
        let holders =
            KEYED.into_iter().filter(|&queue| queue != Queue::Retrying || ask.strict_order);
        let holders: Vec<i16> =
            holders.filter(|&queue| window.has(queue)).map(|queue| queue as i16).collect();
        if !holders.is_empty() {
            window.read_by_key(session, holders, held, ask.count).await?;
        }
        Ok(window)
    }

    /// The first in each of one key's queues.
    pub async fn of_key(session: &mut Session, owner: i64, key: u64) -> Result<Self> {
        let mut window = Self { owner: owner.cast_unsigned(), ..Self::default() };
        window
            .read_fronts_by_key(session, KEYED.map(|queue| queue as i16).into(), [key].into(), 1)
            .await?;
        Ok(window)
    }

    pub fn has(&self, queue: Queue) -> bool {
        let [first, last] = [0, u64::MAX].map(|end| (self.owner, queue as u8, end, end));
        self.places.range(first..=last).next().is_some()
    }

    async fn read_replay(&mut self, session: &mut Session, reach: i64) -> Result<()> {
        let sql = "SELECT record FROM replays WHERE owner = $1 AND running ORDER BY id LIMIT 1";
        let rows = session.fetch(sqlx::query(sql).bind(self.owner.cast_signed())).await?;
        let Some(row) = rows.first() else { return Ok(()) };
        let replay: Replay = decode("replay", row.try_get(0)?)?;
        let sql = "SELECT seq, ordering_key FROM events WHERE seq = ANY ($1) ORDER BY seq LIMIT $2";
        for row in session
            .fetch(sqlx::query(sql).bind(signed(replay.due.iter().copied())).bind(reach))
            .await?
        {
            self.replayed.insert(number(&row, 0)?, maybe_number(&row, 1)?);
        }
        self.replay = Some(replay);
        Ok(())
    }

    async fn read_by_key(
        &mut self,
        session: &mut Session,
        queues: Vec<i16>,
        held: &Held,
        count: usize,
    ) -> Result<()> {
        let owner = self.owner.cast_signed();
        let in_sight = self.waiting.values().map(|it| it.0).chain(self.replayed.values().copied());
        let mut keys: BTreeSet<u64> = in_sight.flatten().collect();
        if self.has(Queue::Behind) {
            for row in session
                .fetch(sqlx::query(KEYS_BEHIND).bind(owner).bind(Queue::Behind as i16))
                .await?
            {
                keys.insert(number(&row, 0)?);
            }
        }
        keys.retain(|&key| !held.has_key(key));
        let each = (MOST_KEYED / keys.len().max(1)).clamp(1, count);
        self.read_fronts_by_key(session, queues, keys, each).await
    }

    async fn read_fronts_by_key(
        &mut self,
        session: &mut Session,
        queues: Vec<i16>,
        keys: BTreeSet<u64>,
        each: usize,
    ) -> Result<()> {
        let query = sqlx::query(FRONTS_BY_KEY)
            .bind(self.owner.cast_signed())
            .bind(queues)
            .bind(signed(keys))
            .bind(bound(each + 1));
        for row in session.fetch(query).await? {
            let seq = self.add(&row)?;
            self.sentinels.extend(row.try_get::<bool, _>(5)?.then_some(seq));
        }
        Ok(())
    }

    fn add(&mut self, row: &PgRow) -> Result<Seq> {
        let (queue, seq) = (row.try_get::<i16, _>(0)?.to_le_bytes()[0], number(row, 2)?);
        self.places.insert((self.owner, queue, number(row, 1)?, seq));
        self.waiting.insert(seq, (maybe_number(row, 3)?, row.try_get(4)?));
        Ok(seq)
    }
}

impl Queues for Window {
    /// Events are read once they are chosen, and the handler's lock has been given back.
    type Event = ();

    fn places(&self, range: RangeInclusive<Place>) -> Result<impl Iterator<Item = Result<Place>>> {
        Ok(self.places.range(range).copied().map(Ok))
    }

    fn waiting(&self, _: &str, seq: Seq) -> Result<Option<Waiting<()>>> {
        let found = self.waiting.get(&seq).filter(|_| !self.sentinels.contains(&seq));
        Ok(found.map(|&(key, alone)| Waiting { seq, key, alone, event: () }))
    }

    fn running_replay(&self, _: &str) -> Result<Option<Replay>> {
        Ok(self.replay.clone())
    }

    fn replayed(&self, seq: Seq) -> Result<Option<Waiting<()>>> {
        Ok(self.replayed.get(&seq).map(|&key| Waiting { seq, key, alone: false, event: () }))
    }
}
