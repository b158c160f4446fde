//! `DeadLetter`: reports deliveries that have died, and retries or dismisses them on request.
//!
//! Dead is a state in the inbox, so nothing here needs recovering.

use actix::{Actor, Context, Handler, Message};
use tokio::sync::oneshot;

use crate::event::{Delivery, Event};
use crate::faults;
use crate::inbox::{self, Inbox, InboxError, Remedy, Selection};
use crate::supervisor::Supervised;

pub struct DeadLetter {
    pub inbox: Inbox,
}

impl Actor for DeadLetter {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Died(pub Vec<(Event, Delivery)>);

impl Handler<Died> for DeadLetter {
    type Result = ();

    fn handle(&mut self, Died(died): Died, _: &mut Context<Self>) {
        for (event, delivery) in &died {
            tracing::error!(
                event_id = event.id,
                source = &*event.source,
                handler = &*delivery.handler,
                kind = event.kind,
                attempts = delivery.failures,
                reason = delivery.attempts.last().map(|attempt| attempt.detail.as_str()),
                "dead; fix the cause, then run `hookmoor retry`"
            );
        }
        faults::point("DeadLetter");
    }
}

impl Supervised<DeadLetter> {
    /// Retries or dismisses, and returns how many. It runs to its end even if the caller goes away.
    pub async fn mend(&self, selection: Selection) -> inbox::Result<u64> {
        let (reply, count) = oneshot::channel();
        self.tell(Mend { selection, reply });
        count.await.map_err(|_| InboxError::NotWritten)?
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Mend {
    selection: Selection,
    reply: oneshot::Sender<inbox::Result<u64>>,
}

impl Handler<Mend> for DeadLetter {
    type Result = ();

    fn handle(&mut self, Mend { selection, reply }: Mend, _: &mut Context<Self>) {
        let (inbox, remedy) = (self.inbox.clone(), selection.remedy);
        actix::spawn(async move {
            let mended = inbox.mend(selection).await.inspect(|deliveries| match remedy {
                Remedy::Retry(_) => tracing::info!(deliveries, "dead deliveries were queued again"),
                Remedy::Dismiss => tracing::info!(deliveries, "dead deliveries were dismissed"),
            });
            drop(reply.send(mended));
        });
    }
}
