//! Leases: one row for each batch that some node is running.
//!
//! Claims of one handler take turns on its row, so each sees every other's lease, and ordering keys
//! hold across nodes. A lease lapses on the database's clock unless its node renews it. Settling
//! removes it first, so a node that has lost its lease changes nothing.

use std::sync::Arc;
use std::time::Duration;

use sqlx::Row;

use super::Shared;
use super::heartbeat::LEASE;
use super::node::Node;
use super::rows::{bound, maybe_number, number, owner, unpack};
use super::session::{Session, Sync};
use super::window::Window;
use crate::event::{Meter, Moment, Name, Seq};
use crate::inbox::choice::{self, Choice};
use crate::inbox::encoding::{decode, encode};
use crate::inbox::lease::{Held, Leased, Tenure, jobs};
use crate::inbox::queues::Queue;
use crate::inbox::rules::{self, Touches};
use crate::inbox::{Ask, Claim, HandlerRecord, InboxError, Lease, Result, Settled};

/// For when another node is claiming or settling for the same handler.
const TRY_AGAIN: Duration = Duration::from_millis(3);
/// A lane's number is one byte of its mark.
const LANES: usize = 256;

const LOCK_HANDLER: &str = "
    SELECT record, paid_at, (extract(epoch FROM clock_timestamp()) * 1000)::int8,
           EXISTS (SELECT FROM replays WHERE owner = $1 AND running)
    FROM handlers WHERE owner = $1 FOR UPDATE SKIP LOCKED";

const LIVE_LEASES: &str = "
    WITH lapsed AS (
        DELETE FROM leases WHERE token IN (SELECT token FROM leases WHERE owner = $1 AND until < now() FOR UPDATE SKIP LOCKED)
        RETURNING token
    ) SELECT lane, replay, deliveries FROM leases WHERE owner = $1 AND token NOT IN (TABLE lapsed)";

/// A lease's row, which is renewed until this is dropped.
pub struct Token {
    number: i64,
    /// No other batch of the handler has it, on any node.
    pub lane: usize,
    handler: Name,
    node: Arc<Node>,
    settled: bool,
}

impl Drop for Token {
    fn drop(&mut self) {
        self.node.let_go(self.number, &self.handler, self.settled);
    }
}

impl Shared {
    /// Beside the claim, the deliveries that should step out of later claims' way.
    pub async fn claim(&self, handler: &Name, ask: Ask) -> Result<(Claim, Vec<Seq>)> {
        let mut session = self.node.session().await?;
        session.begin(Sync::Skip).await?;
        let (record, choice, token) = self.choose(&mut session, handler, ask).await?;
        session.commit().await?;

        let Choice { chosen, mut next_due, replay, in_the_way } = choice;
        let mut leased: Vec<Leased> = chosen.iter().map(|it| (it.seq, it.key)).collect();
        let mut found = Vec::new();
        if let Some(token) = &token {
            let events = session.events(leased.iter().map(|it| it.0)).await?;
            let ids = events.iter().map(|(_, event)| event.content.request).collect();
            let requests = session.requests(ids, 1, ask.bytes).await?;
            let request =
                |id| requests.get(&id).filter(|it| !it.0.is_empty()).map(unpack).transpose();
            found = jobs(events.into_iter(), handler, replay, ask.bytes, request)?;
            if found.len() < leased.len() {
                leased.retain(|it| found.binary_search_by_key(&it.0, |job| job.seq).is_ok());
                let query = sqlx::query("UPDATE leases SET deliveries = $2 WHERE token = $1");
                session.fetch(query.bind(token.number).bind(encode(&leased))).await?;
                next_due = Some(if found.is_empty() { ask.now + TRY_AGAIN } else { ask.now });
            }
        }
        let lease =
            Lease { handler: handler.clone(), replay, leased, tenure: Tenure::Shared(token) };
        Ok((Claim { lease, jobs: found, next_due, record }, in_the_way))
    }

    async fn choose(
        &self,
        session: &mut Session,
        handler: &Name,
        ask: Ask,
    ) -> Result<(HandlerRecord, Choice<()>, Option<Token>)> {
        let (owner, later) =
            (owner(handler), |wait| Choice { next_due: Some(ask.now + wait), ..Choice::default() });
        let Some(row) = session.fetch(sqlx::query(LOCK_HANDLER).bind(owner)).await?.pop() else {
            return Ok((HandlerRecord::default(), later(TRY_AGAIN), None));
        };
        let mut record: HandlerRecord = decode("handler", row.try_get(0)?)?;
        let (mut meter, now) = (
            Meter { paid_at: Duration::from_nanos(number(&row, 1)?) },
            Moment::from_millis(number(&row, 2)?),
        );
        if record.paused {
            return Ok((record, Choice::default(), None));
        }
        if let Some(ready_at) = ask.rate.map(|rate| meter.ready_at(rate)).filter(|&at| at > now) {
            return Ok((record, later(ready_at.since(now)), None));
        }

        let (held, lanes) = session.leases(owner).await?;
        let Some(lane) = (0..LANES).find(|lane| !lanes.contains(lane)) else {
            return Ok((record, Choice::default(), None));
        };
        let window = Window::read(session, owner, &held, ask, row.try_get(3)?).await?;
        record.blocked = window.has(Queue::Blocked).into();
        let choice = choice::choose(&window, handler, &held, ask)?;
        if choice.chosen.is_empty() {
            return Ok((record, choice, None));
        }

        let leased: Vec<Leased> = choice.chosen.iter().map(|it| (it.seq, it.key)).collect();
        let token = self.lease(session, handler, lane, choice.replay, &leased).await?;
        if let Some(rate) = ask.rate {
            meter.spend(rate, leased.len(), now);
            let query = sqlx::query("UPDATE handlers SET paid_at = $2 WHERE owner = $1");
            session.fetch(query.bind(owner).bind(bound(meter.paid_at.as_nanos()))).await?;
        }
        Ok((record, choice, Some(token)))
    }

    pub(super) async fn lease(
        &self,
        session: &mut Session,
        handler: &Name,
        lane: usize,
        replay: Option<u32>,
        leased: &[Leased],
    ) -> Result<Token> {
        let (number, node) = (self.node.hold(), self.node.clone());
        let token = Token { number, lane, handler: handler.clone(), node, settled: false };
        let sql = "INSERT INTO leases VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3), $4, $5::int8, $6)";
        let query = (sqlx::query(sql).bind(number).bind(owner(handler)).bind(LEASE.as_secs_f64()))
            .bind(replay.map(i64::from))
            .bind(bound(lane))
            .bind(encode(&leased));
        session.fetch(query).await.map(|_| token)
    }

    pub async fn settle(&self, mut lease: Lease, settled: Settled) -> Result<()> {
        let Tenure::Shared(Some(Token { number, .. })) = lease.tenure else { return Ok(()) };
        let touches = Touches {
            handler: (settled.mark.is_some() || lease.replay.is_some())
                .then(|| lease.handler.clone()),
            replays: lease.replay.is_some(),
            ..Touches::events(settled.deliveries.iter().map(|it| it.0).collect())
        };
        let mut session = self.node.session().await?;
        session.begin(Sync::Skip).await?;
        let mut workset = session.load_handler(&touches).await?;
        let query = sqlx::query("DELETE FROM leases WHERE token = $1 RETURNING 1").bind(number);
        if session.fetch(query).await?.is_empty() {
            tracing::warn!(
                handler = &*lease.handler,
                "a batch outlived its lease, so its outcomes are dropped"
            );
            return session.commit().await.and(Err(InboxError::LeaseLost));
        }
        session.load_events(&mut workset, &touches.events, touches.depth).await?;
        rules::settle(&mut workset, &lease, settled)?;
        session.save(&workset).await?;
        session.commit().await?;
        self.node.note_churn(touches.events.len());
        if let Tenure::Shared(Some(token)) = &mut lease.tenure {
            token.settled = true;
        }
        Ok(())
    }

    /// What a handler's leases hold, on every node.
    pub async fn with_held<T>(&self, handler: &Name, look: impl FnOnce(&Held) -> T) -> Result<T> {
        Ok(look(&self.node.session().await?.leases(owner(handler)).await?.0))
    }

    pub async fn waits_for_key(
        &self,
        handler: &str,
        waiting: (Seq, u64),
        strict: bool,
    ) -> Result<bool> {
        let mut session = self.node.session().await?;
        let (held, _) = session.leases(owner(handler)).await?;
        let window = Window::of_key(&mut session, owner(handler), waiting.1).await?;
        choice::waits_for_key(&window, handler, &held, waiting, strict)
    }
}

impl Session {
    /// Removes a handler's lapsed leases, and returns what the others hold, and their lanes.
    pub async fn leases(&mut self, owner: i64) -> Result<(Held, Vec<usize>)> {
        let (mut held, mut lanes) = (Held::default(), Vec::new());
        for row in self.fetch(sqlx::query(LIVE_LEASES).bind(owner)).await? {
            lanes.push(row.try_get::<i32, _>(0)?.cast_unsigned() as usize);
            let replay = maybe_number(&row, 1)?.and_then(|id| id.try_into().ok());
            held.add(&decode::<Vec<Leased>>("lease", row.try_get(2)?)?, replay);
        }
        Ok((held, lanes))
    }
}
