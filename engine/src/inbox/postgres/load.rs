//! Locking and reading a [`Workset`].
//!
//! Locks are always taken in this order, so writers never deadlock: a handler, the replays, a lease,
//! events by number, and their requests.

use std::collections::BTreeSet;

use sqlx::Row;

use super::rows::{self, bound, number, numbers, owner, signed};
use super::session::Session;
use super::workset::{Draft, StoredRequest, Workset};
use crate::event::{Event, Name, PackedRequest, Seq};
use crate::inbox::encoding::{decode, encode};
use crate::inbox::keys::{Key, in_source};
use crate::inbox::rules::{Depth, Touches};
use crate::inbox::{HandlerRecord, Replay, Result};

impl Session {
    pub async fn load(&mut self, touches: &Touches) -> Result<Workset> {
        let mut workset = self.load_handler(touches).await?;
        self.load_events(&mut workset, &touches.events, touches.depth).await?;
        Ok(workset)
    }

    pub async fn load_handler(&mut self, touches: &Touches) -> Result<Workset> {
        let mut workset = Workset::default();
        if let Some(name) = &touches.handler {
            let sql = "INSERT INTO handlers (owner, name, record) VALUES ($1, $2, $3)
                       ON CONFLICT (owner) DO UPDATE SET name = excluded.name RETURNING record";
            let query = sqlx::query(sql)
                .bind(owner(name))
                .bind(&**name)
                .bind(encode(&HandlerRecord::default()));
            let record = decode("handler", self.fetch(query).await?[0].try_get(0)?)?;
            workset.handler = Some((name.clone(), Draft::of(record)));
        }
        if touches.replays {
            self.script("SELECT pg_advisory_xact_lock(hashtext('hookmoor'), 3)").await?;
            for replay in self.replays(touches.handler.as_ref()).await? {
                workset.replays.insert((replay.handler.clone(), replay.id), Draft::of(replay));
            }
        }
        Ok(workset)
    }

    pub async fn replays(&mut self, handler: Option<&Name>) -> Result<Vec<Replay>> {
        let sql =
            "SELECT record FROM replays WHERE $1::int8 IS NULL OR owner = $1 ORDER BY id, owner";
        let rows = self.fetch(sqlx::query(sql).bind(handler.map(|name| owner(name)))).await?;
        rows.iter().map(|row| decode("replay", row.try_get(0)?)).collect()
    }

    pub async fn load_events(
        &mut self,
        workset: &mut Workset,
        seqs: &[Seq],
        depth: Depth,
    ) -> Result<()> {
        let bytes_above = match depth {
            Depth::Events => return self.lock_events(workset, seqs.iter().copied()).await,
            Depth::Holders => i32::MAX,
            Depth::Batches => 1,
            Depth::Bodies => 0,
        };
        // The rest of their batches are looked up first, so that all are locked in order.
        let requests = requests_of(self.events(seqs.iter().copied()).await?.iter().map(|it| &it.1));
        let sql = "SELECT coalesce(array_agg(holder), '{}') FROM requests, unnest(holders) AS holder WHERE id = ANY ($1)";
        let others = numbers(&self.fetch(sqlx::query(sql).bind(requests)).await?[0], 0)?;
        self.lock_events(workset, seqs.iter().copied().chain(others)).await?;

        let requests = requests_of(seqs.iter().filter_map(|seq| workset.events[seq].now.as_ref()));
        let sql = "SELECT id, holders, CASE WHEN cardinality(holders) > $2 THEN packed END
                   FROM requests WHERE id = ANY ($1) ORDER BY id FOR UPDATE";
        for row in self.fetch(sqlx::query(sql).bind(requests).bind(bytes_above)).await? {
            let (holders, packed) =
                (numbers(&row, 1)?, row.try_get::<Option<_>, _>(2)?.map(PackedRequest));
            workset
                .requests
                .insert(number(&row, 0)?, StoredRequest { holders, packed, changed: false });
        }
        // Usually none is new: only a copy that has arrived since brings any.
        let holders: Vec<Seq> =
            workset.requests.values().flat_map(|it| it.holders.clone()).collect();
        self.lock_events(workset, holders).await
    }

    /// Numbers for new events and requests, and the stored events that any of these is a copy of.
    pub async fn load_for_new<'e>(
        &mut self,
        events: impl Iterator<Item = &'e Event>,
        requests: usize,
    ) -> Result<Workset> {
        let (mut keys, mut count) = (Vec::new(), 0);
        for event in events {
            keys.extend(event.dedup_keys().map(|key| in_source(key, &event.source)));
            count += 1;
        }
        // The lock shows `next_seq` which transactions have numbers that are not yet stored.
        let sql = "
            SELECT ARRAY(SELECT nextval('event_numbers') FROM generate_series(1, $4)),
                   ARRAY(SELECT nextval('request_numbers') FROM generate_series(1, $5)),
                   ARRAY(SELECT coalesce((SELECT seq FROM keys WHERE (high, low, scope) = (h, l, s)), 0)
                         FROM unnest($1::int8[], $2::int8[], $3::int8[]) WITH ORDINALITY AS wanted (h, l, s, n) ORDER BY n)
            FROM pg_advisory_xact_lock_shared(hashtext('hookmoor'), 4)";
        let [high, low, scope] = key_columns(keys.iter().copied());
        let query = sqlx::query(sql)
            .bind(high)
            .bind(low)
            .bind(scope)
            .bind(bound(count))
            .bind(bound(requests));
        let row = &self.fetch(query).await?[0];

        let mut workset = Workset {
            free_seqs: numbers(row, 0)?.into(),
            free_requests: numbers(row, 1)?.into(),
            keys: keys.into_iter().zip(numbers(row, 2)?).filter(|&(_, seq)| seq != 0).collect(),
            ..Workset::default()
        };
        let firsts: Vec<Seq> = workset.keys.values().copied().collect();
        self.lock_events(&mut workset, firsts).await?;
        // Retention may have removed one while we waited for its lock.
        workset.keys.retain(|_, seq| workset.events[seq].now.is_some());
        // One with no deliveries may give way to its copy, and drop its request.
        let unrouted = workset
            .events
            .iter()
            .filter(|(_, it)| it.now.as_ref().is_some_and(|it| it.deliveries.is_empty()));
        let unrouted = unrouted.map(|(&seq, _)| seq).collect::<Vec<_>>();
        if !unrouted.is_empty() {
            self.load_events(&mut workset, &unrouted, Depth::Holders).await?;
        }
        Ok(workset)
    }

    async fn lock_events(
        &mut self,
        workset: &mut Workset,
        seqs: impl IntoIterator<Item = Seq>,
    ) -> Result<()> {
        let seqs: BTreeSet<Seq> =
            seqs.into_iter().filter(|seq| !workset.events.contains_key(seq)).collect();
        if seqs.is_empty() {
            return Ok(());
        }
        workset.events.extend(seqs.iter().map(|&seq| (seq, Draft::default())));
        let query = sqlx::query(
            "SELECT seq, record FROM events WHERE seq = ANY ($1) ORDER BY seq FOR UPDATE",
        );
        let found = rows::events(&self.fetch(query.bind(signed(seqs))).await?)?;
        workset.events.extend(found.into_iter().map(|(seq, event)| (seq, Draft::of(event))));
        Ok(())
    }
}

fn requests_of<'e>(events: impl Iterator<Item = &'e Event>) -> Vec<i64> {
    signed(events.flat_map(Event::contents).map(|content| content.request))
}

#[expect(clippy::cast_possible_truncation, reason = "a hash is split in halves")]
pub fn key_columns(keys: impl Iterator<Item = Key> + Clone) -> [Vec<i64>; 3] {
    [
        signed(keys.clone().map(|key| (key.0 >> 64) as u64)),
        signed(keys.clone().map(|key| key.0 as u64)),
        signed(keys.map(|key| key.1)),
    ]
}
