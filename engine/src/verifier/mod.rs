//! Verifier: proves who sent each request, routes its events, and has the inbox store them.
//!
//! One runs on each HTTP thread. The requests that reach it together go on as one message. An answer
//! of success is sent only after the inbox has synced; any other end is a 503.

mod examine;
mod fetch;
mod route;
mod store;

use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use actix_web::http::header::CONTENT_ENCODING;
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use examine::{Examined, examine};
pub use examine::{Incoming, examine_trusted};
pub use fetch::Fetcher;
pub use route::{fan_out, route};
pub use store::store;

use crate::config::LiveConfig;
use crate::faults;
use crate::inbox::{Arrival, Inbox};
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
    began: Instant,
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
        let began = incoming.began;
        if incoming.body.len() <= LARGEST_INLINE && !incoming.headers.contains_key(CONTENT_ENCODING)
        {
            match examine(&incoming, None, Timestamp::now()) {
                Examined::Store(arrival, answer) => {
                    return self.handle(
                        Verified(arrival, Waiting { answer, reply, began, _permit: permit }),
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
                    this.do_send(Verified(
                        arrival,
                        Waiting { answer, reply, began, _permit: permit },
                    ));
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
        let verified = self.verified.drain(..);
        let (arrivals, senders): (_, Vec<Waiting>) =
            verified.map(|(arrival, sender)| ((arrival, sender.began), sender)).unzip();
        match store(&self.parts, arrivals, drop) {
            Err(refusal) => {
                for sender in senders {
                    let _ = sender.reply.send(Err(refusal.clone()));
                }
            }
            Ok(stored) => drop(actix::spawn(async move {
                let Ok(()) = stored.await else { return };
                for sender in senders {
                    let _ = sender.reply.send(Ok(sender.answer));
                }
            })),
        }
    }
}
