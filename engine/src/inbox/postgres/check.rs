//! The integrity check, for Postgres: every body is the one that arrived, and the keys, queues and
//! tallies say what the events imply. Each page is read from one snapshot.

use sqlx::Row;

use super::load::key_columns;
use super::rows::{number, numbers, signed, unpack};
use super::save::{EVENTS, entries};
use super::session::Session;
use super::{LONG, Shared};
use crate::event::{Event, Request, Seq};
use crate::inbox::integrity::Stage;
use crate::inbox::keys::keys_of;
use crate::inbox::{Check, Excerpt, Findings, Result};

const MISSING_KEYS: &str = "
    SELECT ARRAY(SELECT holder FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[]) AS wanted (h, l, s, holder)
                 WHERE NOT EXISTS (SELECT FROM keys WHERE (high, low, scope, seq) = (h, l, s, holder) OFFSET 0))";
const MISSING_PLACES: &str = "
    SELECT ARRAY(SELECT s FROM unnest($1::int8[], $2::int2[], $3::int8[], $4::int8[]) AS wanted (o, q, r, s)
                 WHERE NOT EXISTS (SELECT FROM queues WHERE (owner, queue, rank, seq) = (o, q, r, s) OFFSET 0))";
const STRAYS: &str = "
    SELECT (SELECT count(*) FROM queues q WHERE NOT EXISTS (SELECT FROM events WHERE seq = q.seq OFFSET 0)),
           (SELECT count(*) FROM keys k WHERE NOT EXISTS (SELECT FROM events WHERE seq = k.seq OFFSET 0)),
           (SELECT count(*) FROM (
               SELECT FROM (
                   SELECT owner, queue, change FROM tallies
                   UNION ALL SELECT owner, queue, -count(*) FROM queues GROUP BY owner, queue
                   UNION ALL SELECT 0, $1, -count(*) FROM events
               ) sums GROUP BY owner, queue HAVING sum(change) <> 0
           ) wrong)";

impl Shared {
    pub async fn check(&self, mut check: Check) -> Result<(Check, bool)> {
        let mut session = self.node.session().await?;
        let Stage::Events(from) = check.stage else {
            session.patience = 6 * LONG;
            let row = &session.fetch(sqlx::query(STRAYS).bind(EVENTS)).await?[0];
            let kinds =
                ["places in queues lead to no event", "keys lead to no event", "tallies are wrong"];
            for (column, what) in kinds.into_iter().enumerate() {
                let count: i64 = row.try_get(column)?;
                if count > 0 {
                    check.findings.add(format!("{count} {what}"));
                }
            }
            return Ok((check, false));
        };
        session.begin_snapshot().await?;
        let query =
            sqlx::query("SELECT coalesce(sum(change), 0)::int8 FROM tallies WHERE queue = $1");
        check.total = number(&session.fetch(query.bind(EVENTS)).await?[0], 0)?;
        let excerpt = session.excerpt(from..Seq::MAX, |event, _| event.gone.is_none()).await?;
        session.check_indexes(&excerpt.events, &mut check.findings).await?;
        session.commit().await?;
        check_bodies(&excerpt, &mut check.findings);
        check.findings.events += excerpt.events.len() as u64;
        (check.done, check.stage) =
            (check.findings.events, excerpt.next.map_or(Stage::Counts, Stage::Events));
        Ok((check, true))
    }
}

fn check_bodies(excerpt: &Excerpt, findings: &mut Findings) {
    let mut last: Option<(u64, Option<Request>)> = None;
    for (_, event) in excerpt.events.iter().filter(|(_, event)| event.gone.is_none()) {
        for content in event.contents() {
            let id = content.request;
            let known = last.take().filter(|known| known.0 == id);
            let (_, request) =
                last.insert(known.unwrap_or_else(|| (id, unpack(&excerpt.requests[&id]).ok())));
            findings.compare(event, content, request.as_ref());
        }
    }
}

impl Session {
    async fn check_indexes(
        &mut self,
        events: &[(Seq, Event)],
        findings: &mut Findings,
    ) -> Result<()> {
        let keys = events
            .iter()
            .flat_map(|(seq, event)| keys_of(*seq, event).map(|key| (key, *seq)))
            .collect::<Vec<_>>();
        let [high, low, scope] = key_columns(keys.iter().map(|it| it.0));
        let by_key = sqlx::query(MISSING_KEYS)
            .bind(high)
            .bind(low)
            .bind(scope)
            .bind(signed(keys.iter().map(|it| it.1)));
        let places =
            events.iter().flat_map(|(seq, event)| entries(*seq, event)).collect::<Vec<_>>();
        let by_place = super::save::with_places(MISSING_PLACES, &places);
        for (query, what) in [(by_key, Findings::UNKEYED), (by_place, Findings::UNQUEUED)] {
            let missing = numbers(&self.fetch(query).await?[0], 0)?;
            for (_, event) in events.iter().filter(|(seq, _)| missing.contains(seq)) {
                findings.blame(event, what);
            }
        }
        Ok(())
    }
}
