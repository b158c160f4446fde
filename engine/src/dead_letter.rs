//! `DeadLetter`: reports deliveries that have died, and gives them another chance on request.
//!
//! Dead is a state in the inbox, so nothing here needs recovering.

use actix::{Actor, Context, Handler, Message};
use tokio::sync::oneshot;

use crate::event::{Delivery, Event, Name};
use crate::faults;
use crate::inbox::{self, Inbox, InboxError, Selection};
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
    /// Requeues the dead deliveries of one event or of all, for one handler or for all.
    pub async fn retry(&self, id: Option<String>, handler: Option<Name>) -> inbox::Result<u64> {
        let (reply, count) = oneshot::channel();
        self.tell(Retry { id, handler, reply });
        count.await.map_err(|_| InboxError::NotWritten)?
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Retry {
    id: Option<String>,
    handler: Option<Name>,
    reply: oneshot::Sender<inbox::Result<u64>>,
}

impl Handler<Retry> for DeadLetter {
    type Result = ();

    fn handle(&mut self, Retry { id, handler, reply }: Retry, _: &mut Context<Self>) {
        let inbox = self.inbox.clone();
        actix::spawn(async move { drop(reply.send(retry(&inbox, id, handler).await)) });
    }
}

async fn retry(inbox: &Inbox, id: Option<String>, handler: Option<Name>) -> inbox::Result<u64> {
    let selections = match (id.clone(), handler) {
        (Some(id), handler) => vec![Selection::DeadOf { id, handler }],
        (None, Some(handler)) => vec![Selection::Dead { handler }],
        (None, None) => {
            inbox.handlers().await?.into_keys().map(|handler| Selection::Dead { handler }).collect()
        }
    };
    let mut deliveries = 0;
    for selection in selections {
        deliveries += inbox.requeue(selection).await?;
    }
    tracing::info!(event_id = id, deliveries, "dead deliveries were queued again");
    Ok(deliveries)
}
