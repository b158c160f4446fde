//! Verifier: proves who sent each request, routes its events, and has the inbox store them.
//!
//! One runs on each HTTP thread. The requests that reach it together go on as one message. An answer
//! of success is sent only after the inbox has synced; any other end is a 503.

mod examine;
mod fetch;
mod route;

use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use actix_web::http::header::CONTENT_ENCODING;
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

pub use examine::Incoming;
use examine::{Examined, examine};
pub use fetch::Fetcher;
pub use route::{fan_out, route};

use crate::config::LiveConfig;
use crate::event::{Event, Hold, Name};
use crate::faults;
use crate::inbox::{Admission, Arrival, Inbox};
use crate::providers::{Answer, Refusal};
use crate::supervisor::Supervised;
use crate::telemetry::Series;

/// Larger bodies are examined off the HTTP thread, so that they delay no small one.
const LARGEST_INLINE: usize = 128 << 10;

type Reply = oneshot::Sender<Result<Answer, Refusal>>;

/// What a Verifier is built from.
#[derive(Clone)]
pub struct Parts {
    pub config: LiveConfig,
    pub inbox: Inbox,
    pub fetcher: Arc<Fetcher>,
    pub series: Arc<Series>,
}

pub struct Verifier {
    parts: Parts,
    verified: Vec<(Arrival, Waiting)>,
}

/// A sender that waits for its answer. Its body counts against memory until then.
struct Waiting {
    answer: Answer,
    reply: Reply,
    _permit: OwnedSemaphorePermit,
}

impl Verifier {
    pub fn new(parts: Parts) -> Self {
        Self { parts, verified: Vec::new() }
    }
}

impl Actor for Verifier {
    type Context = Context<Self>;
}

impl Supervised<Verifier> {
    pub async fn verify(
        &self,
        incoming: Incoming,
        permit: OwnedSemaphorePermit,
    ) -> Result<Answer, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.tell(Verify { incoming, permit, reply });
        answer.await.unwrap_or_else(|_| {
            Err(unavailable("not_stored", "it could not be stored; the log has the cause".into()))
        })
    }
}

pub fn unavailable(reason: &'static str, detail: String) -> Refusal {
    Refusal { status: 503, reason, detail }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Verify {
    incoming: Incoming,
    permit: OwnedSemaphorePermit,
    reply: Reply,
}

impl Handler<Verify> for Verifier {
    type Result = ();

    fn handle(&mut self, Verify { incoming, permit, reply }: Verify, context: &mut Context<Self>) {
        faults::point("Verifier");
        if incoming.body.len() <= LARGEST_INLINE && !incoming.headers.contains_key(CONTENT_ENCODING)
        {
            match examine(&incoming, None, Timestamp::now()) {
                Examined::Store(arrival, answer) => {
                    return self.handle(
                        Verified(arrival, Waiting { answer, reply, _permit: permit }),
                        context,
                    );
                }
                Examined::Refused(refusal) => return drop(reply.send(Err(refusal))),
                _ => {}
            }
        }
        let (fetcher, this) = (self.parts.fetcher.clone(), context.address());
        actix::spawn(async move {
            match examine_at_leisure(incoming, &fetcher).await {
                Ok((Some(arrival), answer)) => {
                    this.do_send(Verified(arrival, Waiting { answer, reply, _permit: permit }));
                }
                other => drop(reply.send(other.map(|(_, answer)| answer))),
            }
        });
    }
}

/// For a request that takes long to examine, or needs a call to its provider.
async fn examine_at_leisure(
    incoming: Incoming,
    fetcher: &Fetcher,
) -> Result<(Option<Arrival>, Answer), Refusal> {
    let (source, incoming, now) =
        (incoming.source.name.clone(), Arc::new(incoming), Timestamp::now());
    let unreachable =
        |what, error| unavailable("provider_unreachable", format!("cannot {what}: {error:#}"));
    let mut certificate = None;
    loop {
        let incoming = incoming.clone();
        let examined =
            tokio::task::spawn_blocking(move || examine(&incoming, certificate.as_deref(), now))
                .await;
        match examined.map_err(|_| unavailable("not_stored", "examining it panicked".into()))? {
            Examined::Store(arrival, answer) => return Ok((Some(arrival), answer)),
            Examined::Refused(refusal) => return Err(refusal),
            Examined::NeedsCertificate(url) => {
                let found = fetcher.certificate(&url).await;
                certificate =
                    Some(found.map_err(|error| unreachable("fetch the certificate", error))?);
            }
            Examined::Handshake { answer, then_get } => {
                if let Some(url) = then_get {
                    fetcher
                        .get(&url)
                        .await
                        .map_err(|error| unreachable("confirm the subscription", error))?;
                }
                tracing::debug!(source = &*source, "answered a handshake");
                return Ok((None, answer));
            }
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Verified(Arrival, Waiting);

impl Handler<Verified> for Verifier {
    type Result = ();

    fn handle(&mut self, Verified(arrival, waiting): Verified, context: &mut Context<Self>) {
        // It goes to the back of the mailbox, so everything already waiting joins this batch.
        if self.verified.is_empty() {
            context.address().do_send(Store);
        }
        self.verified.push((arrival, waiting));
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Store;

impl Handler<Store> for Verifier {
    type Result = ();

    fn handle(&mut self, _: Store, _: &mut Context<Self>) {
        let (arrivals, senders): (Vec<Arrival>, Vec<Waiting>) = self.verified.drain(..).unzip();
        let config = self.parts.config.load();
        let bytes = arrivals.iter().map(|arrival| arrival.request.0.len() as u64).sum();
        if config.space().is_ok_and(|space| !space.fits(bytes)) {
            let detail = "the data folder's disk is down to its reserve; free some space, and intake resumes";
            for sender in senders {
                let _ = sender.reply.send(Err(unavailable("disk_full", detail.to_owned())));
            }
            return;
        }

        let notes: Vec<Note> =
            arrivals.iter().flat_map(|arrival| &arrival.events).map(Note::of).collect();
        let (stored, series) = (self.parts.inbox.accept(arrivals), self.parts.series.clone());
        actix::spawn(async move {
            let Ok(admissions) = stored.await else { return };
            for (note, admission) in notes.iter().zip(admissions.into_iter().flatten()) {
                note.announce(admission, &series);
            }
            for sender in senders {
                let _ = sender.reply.send(Ok(sender.answer));
            }
        });
    }
}

/// What to log and count about an event, once the inbox has taken it.
struct Note {
    source: Name,
    id: String,
    kind: String,
    routed: bool,
    hold: Option<Hold>,
}

impl Note {
    fn of(event: &Event) -> Self {
        let Event { source, id, kind, deliveries, hold, .. } = event;
        Self {
            source: source.clone(),
            id: id.clone(),
            kind: kind.clone(),
            routed: !deliveries.is_empty(),
            hold: hold.clone(),
        }
    }

    fn announce(&self, admission: Admission, series: &Series) {
        let (event_id, source, event_type) = (self.id.as_str(), &*self.source, self.kind.as_str());
        if admission == Admission::New {
            series.received(&self.source, event_type);
        } else {
            metrics::counter!("webhooks_duplicate_total", "source" => source.to_owned())
                .increment(1);
        }
        match (admission, &self.hold) {
            (Admission::Duplicate, _) => tracing::info!(event_id, source, "a duplicate"),
            (Admission::Clash, _) => tracing::warn!(
                event_id,
                source,
                "a duplicate whose content differs; the first copy stands"
            ),
            (_, Some(Hold::Quarantined(reason))) => {
                tracing::warn!(event_id, source, event_type, reason, "quarantined");
            }
            (_, Some(Hold::Filtered(reason))) => {
                tracing::info!(event_id, source, event_type, reason, "filtered");
            }
            _ if self.routed => tracing::debug!(event_id, source, event_type, "stored"),
            _ => tracing::info!(event_id, source, event_type, "unrouted"),
        }
    }
}
