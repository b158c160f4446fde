//! Searching: a page at a time, as a stream, or live.

use std::time::Duration;

use actix_web::web::{Data, Json, Query};
use actix_web::{HttpResponse, get};
use futures_util::{StreamExt, TryStreamExt};

use crate::admin::api::{self, Access, EventQuery, Filters, Standing};
use crate::admin::{Admin, Failure, Result, lines};
use crate::event::{Event, Seq};
use crate::inbox::{Filter, Inbox};

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 1_000;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How many events a follower looks back through, takes in at once, and watches for a change of state.
const WINDOW: u16 = 10_000;

/// A page of events, newest first
#[utoipa::path(params(Filters, EventQuery), responses((status = OK, body = Vec<api::Event>)))]
#[get("/events")]
pub async fn events(
    admin: Data<Admin>,
    access: Access,
    Query(query): Query<EventQuery>,
) -> Result<Json<Vec<api::Event>>> {
    let filter = admin.filter(query.filters, access).await?;
    let limit = query.limit.unwrap_or(PAGE).min(LARGEST_PAGE);
    let found = admin.inbox.search(filter, query.before.unwrap_or(Seq::MAX), limit).await?;
    admin.present(found, access).await.map(Json)
}

/// Events as they are found, newest first
///
/// Closing the connection cancels the search.
#[utoipa::path(
    params(Filters, EventQuery),
    responses((status = OK, body = api::Found, content_type = lines::MEDIA_TYPE))
)]
#[get("/events/stream")]
pub async fn stream(
    admin: Data<Admin>,
    access: Access,
    Query(query): Query<EventQuery>,
) -> Result<HttpResponse> {
    let filter = admin.filter(query.filters, access).await?;
    let (before, limit) = (query.before.unwrap_or(Seq::MAX), query.limit.unwrap_or(PAGE));
    let stretches = admin.inbox.scan(filter, before, limit).err_into::<Failure>();
    Ok(lines::respond(stretches.and_then(move |stretch| {
        let admin = admin.clone();
        async move {
            let found = admin.present(stretch.found, access).await?;
            Ok(api::Found { events: found, left: stretch.left, reached: stretch.reached })
        }
    })))
}

/// The latest events, oldest first, and then each new one when it first matches
#[utoipa::path(
    params(Filters, EventQuery),
    responses((status = OK, body = api::Found, content_type = lines::MEDIA_TYPE))
)]
#[get("/events/follow")]
pub async fn follow(
    admin: Data<Admin>,
    access: Access,
    Query(query): Query<EventQuery>,
) -> Result<HttpResponse> {
    let filter = admin.filter(query.filters, access).await?;
    let (follower, latest) =
        Follower::start(&admin.inbox, filter, query.limit.unwrap_or(PAGE)).await?;
    let later = futures_util::stream::try_unfold(follower, async |mut follower| {
        Ok::<_, Failure>(Some((follower.next().await?, follower)))
    });
    // Empty lines go out too, since a write is what finds that the caller has gone.
    let all = futures_util::stream::iter([Ok(latest)]).chain(later);
    Ok(lines::respond(all.and_then(move |found| {
        let admin = admin.clone();
        async move {
            let found = admin.present(found, access).await?;
            Ok(api::Found { events: found, left: 0, reached: None })
        }
    })))
}

struct Follower {
    inbox: Inbox,
    filter: Filter,
    /// The first event that it has not seen.
    next: Seq,
    /// Pending events that are not yet in the state that it wants, oldest first.
    undecided: Vec<Seq>,
}

impl Follower {
    async fn start(
        inbox: &Inbox,
        filter: Filter,
        limit: usize,
    ) -> Result<(Self, Vec<(Seq, Event)>)> {
        let next = inbox.next_seq().await?;
        let mut follower = Self { inbox: inbox.clone(), filter, next, undecided: Vec::new() };
        if follower.waits_for_a_state() {
            let pending = Filter { standing: Some(Standing::Pending), ..follower.in_any_state() };
            let pending = Filter { field: None, text: None, ..pending };
            let found = inbox.search(pending, next, WINDOW.into()).await?;
            follower.undecided = found.iter().rev().map(|&(seq, _)| seq).collect();
        }
        let from =
            if follower.filter.reads_bodies() { next.saturating_sub(WINDOW.into()) } else { 0 };
        let mut latest =
            inbox.search(Filter { from, ..follower.filter.clone() }, next, limit).await?;
        latest.reverse();
        follower.undecided.retain(|seq| latest.binary_search_by_key(seq, |it| it.0).is_err());
        Ok((follower, latest))
    }

    async fn next(&mut self) -> Result<Vec<(Seq, Event)>> {
        if self.inbox.next_seq().await? <= self.next + Seq::from(WINDOW) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let end = self.inbox.next_seq().await?.min(self.next + Seq::from(WINDOW));
        let mut seqs = std::mem::take(&mut self.undecided);
        seqs.extend(std::mem::replace(&mut self.next, end)..end);
        let (mut found, in_any_state) = (Vec::new(), self.in_any_state());
        for (seq, event) in self.inbox.look_again(seqs, in_any_state).await? {
            let mut standings = event.deliveries.iter().map(Standing::of_delivery);
            if self.filter.matches(&event) {
                found.push((seq, event));
            } else if self.waits_for_a_state() && standings.any(|it| it == Standing::Pending) {
                self.undecided.push(seq);
            }
        }
        self.undecided.drain(..self.undecided.len().saturating_sub(WINDOW.into()));
        Ok(found)
    }

    fn waits_for_a_state(&self) -> bool {
        self.filter.standing.is_some_and(|wanted| wanted != Standing::Pending)
    }

    fn in_any_state(&self) -> Filter {
        Filter { standing: None, cause: None, ..self.filter.clone() }
    }
}
