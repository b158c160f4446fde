//! Questions put to the shared inbox. None reads more than a page of events.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use sqlx::Row;

use super::Shared;
use super::rows::{self, bound, maybe_number, number, numbers, owner};
use super::save::EVENTS;
use super::session::Session;
use crate::event::{Content, Event, Moment, Name, Request, Seq, State};
use crate::inbox::encoding::decode;
use crate::inbox::keys::keys_with_id;
use crate::inbox::queues::{MOST_BLOCKERS, Place, Queue};
use crate::inbox::{
    Backlog, EXCERPT_BYTES, Excerpt, HandlerRecord, InboxError, PAGE, Replay, Result, Summary,
};

const LAST_NUMBER: &str = "SELECT last_value + is_called::int FROM event_numbers";
/// The transactions that have taken numbers for new events, and not yet ended.
const NUMBERING: &str = "
    SELECT coalesce(array_agg(virtualtransaction), '{}') FROM pg_locks
    WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND classid = hashtext('hookmoor')::oid AND objid = 4 AND objsubid = 2
      AND ($1::text[] IS NULL OR virtualtransaction = ANY ($1))";

const FIRST_OF_EACH_BLOCKER: &str = "
    WITH RECURSIVE firsts (rank, seq) AS (
        (SELECT rank, seq FROM queues WHERE owner = $1 AND queue = $2 ORDER BY rank, seq LIMIT 1)
        UNION ALL
        SELECT next.* FROM firsts, LATERAL (
            SELECT rank, seq FROM queues WHERE owner = $1 AND queue = $2 AND rank > firsts.rank ORDER BY rank, seq LIMIT 1
        ) next
    ) SELECT ARRAY(SELECT seq FROM firsts LIMIT $3)";

impl Shared {
    pub async fn find(&self, id: String) -> Result<Vec<(Seq, Event)>> {
        let [high, low, _] = super::load::key_columns([*keys_with_id(&id).start()].into_iter());
        let sql = "SELECT seq, record FROM events WHERE seq = ANY (ARRAY(SELECT seq FROM keys WHERE high = $1 AND low = $2)) ORDER BY seq";
        rows::events(&self.fetch(sqlx::query(sql).bind(high[0]).bind(low[0])).await?)
    }

    pub async fn events(&self, seqs: Vec<Seq>) -> Result<Vec<(Seq, Event)>> {
        self.node.session().await?.events(seqs).await
    }

    pub async fn request(&self, id: u64) -> Result<Request> {
        let requests = self.node.session().await?.requests(vec![id], 1, 0).await?;
        let packed = requests.get(&id).filter(|packed| !packed.0.is_empty());
        rows::unpack(packed.ok_or(InboxError::NoSuchRequest)?)
    }

    /// Nodes commit out of order, so it waits until no event can still appear before the number.
    pub async fn next_seq(&self) -> Result<Seq> {
        let mut session = self.node.session().await?;
        let (next, mut open) =
            (number(&session.fetch(sqlx::query(LAST_NUMBER)).await?[0], 0)?, None::<Vec<String>>);
        loop {
            open = Some(session.fetch(sqlx::query(NUMBERING).bind(open)).await?[0].try_get(0)?);
            if open.as_ref().is_some_and(Vec::is_empty) {
                return Ok(next);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub async fn excerpt(
        &self,
        seqs: Range<Seq>,
        wants: impl Fn(&Event, &Content) -> bool,
    ) -> Result<Excerpt> {
        let mut session = self.node.session().await?;
        // Retention could otherwise remove a request between the two reads.
        session.begin_snapshot().await?;
        let excerpt = session.excerpt(seqs, wants).await?;
        session.commit().await.map(|()| excerpt)
    }

    /// A page of the events at these places, which are all of one owner, queue and rank.
    pub async fn queued(&self, places: RangeInclusive<Place>) -> Result<Vec<Seq>> {
        let ((owner, queue, rank, from), (.., to)) = places.into_inner();
        let sql = "SELECT ARRAY(SELECT seq FROM queues WHERE (owner, queue, rank) = ($1, $2, $3) AND seq BETWEEN $4 AND $5 ORDER BY seq LIMIT $6)";
        let query = sqlx::query(sql)
            .bind(owner.cast_signed())
            .bind(i16::from(queue))
            .bind(rank.cast_signed())
            .bind(bound(from))
            .bind(bound(to))
            .bind(bound(PAGE));
        numbers(&self.fetch(query).await?[0], 0)
    }

    pub async fn first_of_each_blocker(&self, handler: Name) -> Result<Vec<Seq>> {
        self.node.session().await?.first_of_each_blocker(&handler).await
    }

    pub async fn handlers(&self) -> Result<BTreeMap<Name, HandlerRecord>> {
        self.node.session().await?.handlers().await
    }

    pub async fn replays(&self) -> Result<Vec<Replay>> {
        self.node.session().await?.replays(None).await
    }

    pub async fn note(&self, name: String) -> Result<Option<Vec<u8>>> {
        let query = sqlx::query("SELECT json FROM notes WHERE name = $1").bind(name);
        Ok(self.fetch(query).await?.first().map(|row| row.try_get(0)).transpose()?)
    }

    pub async fn summary(&self) -> Result<Summary> {
        let mut session = self.node.session().await?;
        let sql = "
            SELECT (SELECT coalesce(sum(change), 0) FROM tallies WHERE queue = $1)::int8,
                   (SELECT coalesce(sum(change), 0) FROM tallies WHERE queue = $2)::int8,
                   coalesce(forgotten_until, (SELECT received_at FROM events ORDER BY seq LIMIT 1)),
                   (SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = 'hookmoor_inbox'::regnamespace AND relkind = 'r')::int8
            FROM head";
        let row =
            &session.fetch(sqlx::query(sql).bind(EVENTS).bind(Queue::Quarantined as i16)).await?[0];
        let mut summary = Summary {
            events: number(row, 0)?,
            quarantined: number(row, 1)?,
            oldest: maybe_number(row, 2)?.map(Moment::from_millis),
            file_bytes: number(row, 3)?,
            live_bytes: None,
            handlers: BTreeMap::new(),
        };
        for (name, record) in session.handlers().await? {
            summary.handlers.insert(name.clone(), session.backlog(&name, record).await?);
        }
        Ok(summary)
    }
}

impl Session {
    pub async fn excerpt(
        &mut self,
        seqs: Range<Seq>,
        wants: impl Fn(&Event, &Content) -> bool,
    ) -> Result<Excerpt> {
        let sql =
            "SELECT seq, record FROM events WHERE seq >= $1 AND seq < $2 ORDER BY seq LIMIT $3";
        let query = sqlx::query(sql).bind(bound(seqs.start)).bind(bound(seqs.end));
        let mut events = rows::events(&self.fetch(query.bind(bound(PAGE + 1))).await?)?;

        let wanted = |event: &Event| {
            event.contents().filter(|it| wants(event, it)).map(|it| it.request).collect::<Vec<_>>()
        };
        let ids: Vec<u64> = events.iter().take(PAGE).flat_map(|(_, event)| wanted(event)).collect();
        let first = events.first().map_or(0, |(_, event)| wanted(event).len());
        let requests = self.requests(ids, first, EXCERPT_BYTES).await?;
        let is_whole =
            |(_, event): &&(Seq, Event)| wanted(event).iter().all(|id| requests.contains_key(id));
        let whole = events.iter().take(PAGE).take_while(is_whole).count();
        let next = events.drain(whole..).next().map(|(seq, _)| seq);
        Ok(Excerpt { events, requests, next })
    }

    /// Their counts come from the tallies.
    pub async fn handlers(&mut self) -> Result<BTreeMap<Name, HandlerRecord>> {
        let sql = "
            WITH sums AS MATERIALIZED (SELECT owner, queue, sum(change) AS n FROM tallies GROUP BY owner, queue)
            SELECT name, record, coalesce(sum(n) FILTER (WHERE queue = ANY ($1)), 0)::int8,
                   coalesce(sum(n) FILTER (WHERE queue = $2), 0)::int8, coalesce(sum(n) FILTER (WHERE queue = $3), 0)::int8
            FROM handlers LEFT JOIN sums USING (owner) GROUP BY owner";
        let query = sqlx::query(sql).bind([Queue::Arrivals as i16, Queue::Delayed as i16]);
        let rows = self.fetch(query.bind(Queue::Blocked as i16).bind(Queue::Dead as i16)).await?;
        let records = rows.iter().map(|row| {
            let (pending, blocked, dead) = (number(row, 2)?, number(row, 3)?, number(row, 4)?);
            let record =
                HandlerRecord { pending, blocked, dead, ..decode("handler", row.try_get(1)?)? };
            Ok((row.try_get::<&str, _>(0)?.into(), record))
        });
        records.collect()
    }

    async fn first_of_each_blocker(&mut self, handler: &str) -> Result<Vec<Seq>> {
        let query =
            sqlx::query(FIRST_OF_EACH_BLOCKER).bind(owner(handler)).bind(Queue::Blocked as i16);
        numbers(&self.fetch(query.bind(bound(MOST_BLOCKERS))).await?[0], 0)
    }

    async fn backlog(&mut self, handler: &str, record: HandlerRecord) -> Result<Backlog> {
        let mut backlog = Backlog { record, ..Backlog::default() };
        if backlog.record.pending > 0 {
            let sql = "
                SELECT min((SELECT received_at FROM events WHERE seq = first.seq)) FROM unnest($2::int2[]) AS q,
                    LATERAL (SELECT seq FROM queues WHERE (owner, queue, rank) = ($1, q, 0) ORDER BY seq LIMIT 1) first";
            let query = sqlx::query(sql)
                .bind(owner(handler))
                .bind([Queue::Arrivals as i16, Queue::Delayed as i16]);
            backlog.oldest =
                maybe_number(&self.fetch(query).await?[0], 0)?.map(Moment::from_millis);
        }
        if backlog.record.blocked > 0 {
            let firsts = self.first_of_each_blocker(handler).await?;
            for (_, event) in self.events(firsts).await? {
                if let Some(State::Pending(pending)) = event.delivery(handler).map(|it| &it.state) {
                    backlog.blockers.extend(pending.blocked_by.clone());
                }
            }
        }
        Ok(backlog)
    }
}
