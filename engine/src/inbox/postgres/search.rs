//! Searching the shared inbox. SQL narrows the events down, and the filter itself decides.

use super::Shared;
use super::rows::{self, bound, number, owner};
use super::session::Session;
use crate::event::{Event, Seq};
use crate::inbox::queues::{Queue, hash};
use crate::inbox::search::{Search, Tally};
use crate::inbox::{CauseId, Filter, PAGE, Result, Standing, Stretch};

/// The numbers that one read goes through, where no index narrows them down.
const STRIDE: Seq = 100_000;
const MOST_BYTES: usize = 4 << 20;

macro_rules! search {
    ($narrowed:literal) => {
        concat!(
            "SELECT seq, record FROM events WHERE seq < $1 AND seq >= $2 AND ",
            $narrowed,
            " AND received_at >= $3 AND received_at < $4 AND ($5::int8 IS NULL OR source = $5)
              AND handlers & $6 = $6 AND states & $7 = $7 AND kind LIKE $8
              ORDER BY seq DESC LIMIT $9"
        )
    };
}

const QUEUED: &str = "
    SELECT ARRAY(SELECT DISTINCT seq FROM (SELECT DISTINCT owner FROM tallies) owners, unnest($1::int2[]) AS q, LATERAL (
        SELECT seq FROM queues WHERE (owner, queue, rank) = (owners.owner, q, 0) AND seq < $2 ORDER BY seq DESC LIMIT $3
    ) latest ORDER BY seq DESC LIMIT $3)";

pub fn handler_bit(name: &str) -> i64 {
    1 << (hash(name) % 63)
}

pub fn state_bit(standing: Standing) -> i16 {
    1 << standing as u8
}

impl Shared {
    /// Takes a search a page further.
    pub async fn search(&self, mut search: Search) -> Result<(Stretch, Search)> {
        let mut session = self.node.session().await?;
        let ends = &session
            .script("SELECT coalesce(min(seq), 0), coalesce(max(seq) + 1, 0) FROM events")
            .await?[0];
        let (filter, before) = (&search.filter, search.before.min(number(ends, 1)?));
        let first = number(ends, 0)?.max(filter.from);
        let (candidates, floor) =
            session.candidates(filter, first..before, search.wanted.clamp(100, PAGE)).await?;

        let matching =
            candidates.iter().filter(|(_, event)| filter.reads_bodies() && filter.matches(event));
        let requests = session
            .requests(matching.map(|(_, event)| event.content.request).collect(), 1, MOST_BYTES)
            .await?;
        let (mut stretch, mut reached, mut last) = (Stretch::default(), floor, None);
        let mut expanded = 0;
        for (seq, event) in candidates {
            let mut matches = filter.matches(&event);
            if matches && filter.reads_bodies() {
                let id = event.content.request;
                let Some(packed) = requests.get(&id).filter(|_| expanded < MOST_BYTES) else {
                    reached = seq + 1;
                    break;
                };
                matches = event.gone.is_none() && !packed.0.is_empty() && {
                    let request = if let Some(known) = last.take_if(|(known, _)| *known == id) {
                        known
                    } else {
                        let request = rows::unpack(packed)?;
                        expanded += request.size();
                        (id, request)
                    };
                    filter.matches_body(&event, &last.insert(request).1)
                };
            }
            stretch.reached = Some(event.received_at);
            stretch.found.extend(matches.then_some((seq, event)));
            if stretch.found.len() == search.wanted {
                reached = seq;
                break;
            }
        }
        search.wanted -= stretch.found.len();
        search.before = if reached <= first { 0 } else { reached };
        stretch.left = search.before.saturating_sub(first);
        Ok((stretch, search))
    }

    /// Every cause of a dead delivery, of the filter's handler if it has one.
    pub async fn causes(&self, filter: Filter) -> Result<Vec<Tally>> {
        let sql = "
            SELECT cause, count(*), min(seq), max(seq) FROM queues
            WHERE queue = $1 AND ($3::int8 IS NULL OR cause = $3) AND cause IS NOT NULL
              AND owner = ANY (ARRAY(SELECT owner FROM tallies WHERE queue = $1 AND ($2::int8 IS NULL OR owner = $2)))
            GROUP BY cause";
        let query =
            sqlx::query(sql).bind(Queue::Dead as i16).bind(filter.handler.as_deref().map(owner));
        let rows = self.fetch(query.bind(filter.cause.map(|cause| cause.0.cast_signed()))).await?;
        let tally = |row| {
            Ok(Tally {
                cause: CauseId(number(row, 0)?),
                count: number(row, 1)?,
                oldest: number(row, 2)?,
                newest: number(row, 3)?,
            })
        };
        rows.iter().map(tally).collect()
    }
}

impl Session {
    /// The newest events that may match, and the number down to which there is no other.
    async fn candidates(
        &mut self,
        filter: &Filter,
        seqs: std::ops::Range<Seq>,
        most: usize,
    ) -> Result<(Vec<(Seq, Event)>, Seq)> {
        let queues: &[Queue] = match filter.standing {
            Some(Standing::Dead) => &[Queue::Dead],
            Some(Standing::Pending) => &[Queue::Arrivals, Queue::Delayed],
            Some(Standing::Quarantined) => &[Queue::Quarantined],
            _ => &[],
        };
        let bind = |sql: &'static str, floor: Seq| {
            (sqlx::query(sql).bind(bound(seqs.end)).bind(bound(floor)))
                .bind(filter.since.map_or(0, |since| bound(since.millis())))
                .bind(filter.until.map_or(i64::MAX, |until| bound(until.millis())))
                .bind(filter.source.as_deref().map(owner))
                .bind(filter.handler.as_deref().map_or(0, handler_bit))
                .bind(filter.standing.map_or(0, state_bit))
                .bind(like(filter))
                .bind(bound(most))
        };
        let (query, floor) = if let Some(key) = &filter.ordering_key {
            (bind(search!("ordering_key = $10"), seqs.start).bind(owner(key)), seqs.start)
        } else if queues.is_empty() {
            let floor = seqs.end.saturating_sub(STRIDE).max(seqs.start);
            (bind(search!("true"), floor), floor)
        } else {
            let query = sqlx::query(QUEUED)
                .bind(queues.iter().map(|&queue| queue as i16).collect::<Vec<_>>());
            let latest = rows::numbers(
                &self.fetch(query.bind(bound(seqs.end)).bind(bound(most))).await?[0],
                0,
            )?;
            let floor = latest.get(most - 1).map_or(seqs.start, |&last| last.max(seqs.start));
            (bind(search!("seq = ANY ($10)"), floor).bind(rows::signed(latest)), floor)
        };
        let events = rows::events(&self.fetch(query).await?)?;
        let floor = events.get(most - 1).map_or(floor, |(last, _)| *last);
        Ok((events, floor))
    }
}

/// A pattern that matches at least the types that the filter's does.
fn like(filter: &Filter) -> Vec<u8> {
    let pattern =
        filter.kind.as_ref().map_or("*".to_owned(), |kind| kind.to_string().to_lowercase());
    pattern
        .bytes()
        .map(
            |byte| if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) { byte } else { b'%' },
        )
        .collect()
}
