//! "Did we get event X?"

use actix_web::web::{Data, Json, Path, Query};
use actix_web::{HttpResponse, get};

use super::redact::Redact;
use crate::admin::api::{self, Access, EventId, Fate};
use crate::admin::{Admin, Failure, Result};
use crate::event::{Event, Request, Seq};
use crate::inbox::{Filter, InboxError};

const BYTES: &str = "application/octet-stream";

/// What became of a provider's id, even if it was refused or never came
#[utoipa::path(params(EventId), responses((status = OK, body = api::Answer)))]
#[get("/answer")]
pub async fn answer(
    admin: Data<Admin>,
    access: Access,
    Query(EventId { id }): Query<EventId>,
) -> Result<Json<api::Answer>> {
    admin.answer(id, access).await.map(Json)
}

/// Every source's event with a provider's id
#[utoipa::path(params(EventId), responses((status = OK, body = Vec<api::Event>)))]
#[get("/event")]
pub async fn event(
    admin: Data<Admin>,
    access: Access,
    Query(EventId { id }): Query<EventId>,
) -> Result<Json<Vec<api::Event>>> {
    match admin.answer(id, access).await? {
        nothing if nothing.events.is_empty() => Err(Failure::not_found(nothing.summary)),
        found => Ok(Json(found.events)),
    }
}

/// An event's JSON as its handlers see it: expanded, converted from a form, or cut from its batch
#[utoipa::path(responses((status = OK, body = Object)))]
#[get("/events/{seq}/json")]
pub async fn json(admin: Data<Admin>, seq: Path<Seq>) -> Result<HttpResponse> {
    let found = admin.inbox.look_again(vec![*seq], Filter::default()).await?.pop();
    let Some((_, Event { content, gone: None, .. })) = found else {
        return Err(Failure::not_found("no event with that `seq` has a stored body"));
    };
    let request = admin.request(content.request).await?;
    let text = request.json(&content.json).ok_or(Failure::not_found("its body is not JSON"))?;
    Ok(HttpResponse::Ok().content_type("application/json").body(text.into_owned()))
}

/// A request's body, byte for byte
#[utoipa::path(responses((status = OK, content_type = BYTES)))]
#[get("/requests/{request}/body")]
pub async fn body(admin: Data<Admin>, request: Path<u64>) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().content_type(BYTES).body(admin.request(*request).await?.body))
}

impl Admin {
    /// At least one.
    pub(in crate::admin) async fn find(&self, id: String) -> Result<Vec<(Seq, Event)>> {
        let found = self.inbox.find(id.clone()).await?;
        if found.is_empty() {
            return Err(Failure::not_found(self.answer(id, Access::Full).await?.summary));
        }
        Ok(found)
    }

    async fn answer(&self, id: String, access: Access) -> Result<api::Answer> {
        let mut events = self.present_fully(self.inbox.find(id.clone()).await?, access).await?;
        for found in events.iter_mut().filter(|it| access == Access::Full && it.gone_at.is_none()) {
            let headers = match self.inbox.request(found.request).await {
                Err(InboxError::NoSuchRequest) => continue,
                request => request?.headers.into_iter(),
            };
            found.headers = headers
                .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
                .collect();
        }
        let mut known = api::Answer {
            answer: Fate::NoRecord,
            summary: String::new(),
            refusals: self
                .with_others(self.rejections.claiming(&id), |it| it.ids.contains(&id))
                .seen_with(access),
            records_since: self.inbox.summary().await?.oldest,
            not_listening: self.gaps().await?,
            id,
            events,
        };
        (known.answer, known.summary) = conclude(&known);
        Ok(known)
    }

    async fn request(&self, id: u64) -> Result<Request> {
        self.inbox.request(id).await.map_err(|error| match error {
            InboxError::NoSuchRequest => Failure::not_found(error),
            error => error.into(),
        })
    }
}

fn conclude(known: &api::Answer) -> (Fate, String) {
    let missing = format!("no stored event has the id {:?}", known.id);
    match (&known.events[..], &known.refusals[..]) {
        ([first, ..], _) => (first.answer, first.summary.clone()),
        ([], [last, ..]) => {
            let api::Rejection { at, status, reason, detail, .. } = last;
            let refusal = format!("a request that claimed it was refused at {at}");
            (Fate::Refused, format!("{missing}, but {refusal} with {status} {reason}: {detail}"))
        }
        ([], []) => {
            let reach = known.records_since.map_or("the inbox is empty".to_owned(), |since| {
                format!("records go back to {since}")
            });
            (Fate::NoRecord, format!("{missing}, and no recent refusal claimed it; {reach}"))
        }
    }
}
