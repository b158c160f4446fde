//! `InboxStore`, for Postgres. It commits whatever has queued up, with no timer, so a lone request is
//! fast and a crowd shares a sync.

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::sync::oneshot;

use super::node::Node;
use super::session::{Pool, Sync};
use crate::event::Event;
use crate::faults;
use crate::inbox::rules::{self, Records};
use crate::inbox::{Admission, Arrival, InboxError, Result};

/// Of packed requests in one commit, unless the first holds more.
const MOST_BYTES: usize = 16 << 20;
/// Each race that is lost finds at least one more key taken, so few are ever needed.
const MOST_RACES: usize = 20;

#[derive(Message)]
#[rtype(result = "()")]
pub struct Accept {
    pub arrivals: Vec<Arrival>,
    /// Dropped if they were not stored.
    pub reply: oneshot::Sender<Vec<Vec<Admission>>>,
}

pub struct InboxStore {
    node: Arc<Node>,
    queued: VecDeque<Accept>,
    committing: bool,
}

impl InboxStore {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, queued: VecDeque::new(), committing: false }
    }

    fn commit(&mut self, context: &mut Context<Self>) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(next) = self.queued.pop_front_if(|_| !self.committing && bytes < MOST_BYTES)
        {
            bytes += next.arrivals.iter().map(|arrival| arrival.request.0.len()).sum::<usize>();
            batch.push(next);
        }
        if !batch.is_empty() {
            self.committing = true;
            context.spawn(store(self.node.clone(), batch).into_actor(self).map(
                |(), this, context| {
                    this.committing = false;
                    this.commit(context);
                },
            ));
        }
    }
}

impl Actor for InboxStore {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(self.node.clone().keep().into_actor(self));
    }
}

impl Handler<Accept> for InboxStore {
    type Result = ();

    fn handle(&mut self, accept: Accept, context: &mut Context<Self>) {
        faults::point("InboxStore");
        self.queued.push_back(accept);
        self.commit(context);
    }
}

async fn store(node: Arc<Node>, batch: Vec<Accept>) {
    node.until_tried().await;
    let arrivals = || batch.iter().flat_map(|accept| &accept.arrivals);
    let accept_all = |records: &mut dyn Records| -> Result<Vec<_>> {
        arrivals().map(|arrival| rules::accept(records, arrival.clone())).collect()
    };
    let events = arrivals().flat_map(|arrival| &arrival.events);
    match node.add(&node.intake, events, arrivals().count(), accept_all).await {
        Ok(admissions) => {
            let mut admissions = admissions.into_iter();
            for Accept { arrivals, reply } in batch {
                let _ = reply.send(admissions.by_ref().take(arrivals.len()).collect());
            }
        }
        Err(error) if node.is_open() => {
            tracing::error!(%error, "a commit failed, so its senders get 503");
        }
        Err(_) => {}
    }
}

impl Node {
    /// Runs a rule that adds events, and runs it again if another node stores one of their keys first.
    pub async fn add<'e, T>(
        &self,
        pool: &Pool,
        events: impl Iterator<Item = &'e Event> + Clone,
        requests: usize,
        rule: impl Fn(&mut dyn Records) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..MOST_RACES {
            let attempt = async {
                let mut session = self.session_from(pool).await?;
                session.begin(Sync::Wait).await?;
                let mut workset = session.load_for_new(events.clone(), requests).await?;
                let result = rule(&mut workset)?;
                let woken = session.save(&workset).await?;
                session.commit().await?;
                self.wake(woken);
                Ok(result)
            };
            match attempt.await {
                Err(InboxError::Raced) => {}
                result => return result,
            }
        }
        Err(InboxError::Raced)
    }
}
