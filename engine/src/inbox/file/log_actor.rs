//! `InboxLog`: the log's one writer. It syncs whatever has queued up, with no timer, so a lone request
//! is fast and a crowd shares a sync.

use std::sync::Arc;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use tokio::sync::oneshot;

use super::Store;
use super::intake::{Logged, Parcel};
use super::store_actor::{CatchUp, Change, InboxStore, Pace, Sync, Write, report};
use crate::faults;
use crate::supervisor::Supervised;

/// A larger parcel is worth a commit of its own, and would hold up the small ones in the log.
const LARGEST_LOGGED: usize = 512 << 10;

/// It is answered once the parcel is durable.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Accept(pub Parcel, pub oneshot::Sender<()>);

pub(super) struct InboxLog {
    store: Arc<Store>,
    tables: Supervised<InboxStore>,
    queued: Vec<(Parcel, oneshot::Sender<()>)>,
}

impl InboxLog {
    pub fn new(store: Arc<Store>, tables: Supervised<InboxStore>) -> Self {
        Self { store, tables, queued: Vec::new() }
    }

    fn pass_on(&self, parcel: Parcel, reply: oneshot::Sender<()>) {
        let change: Change = Box::new(|writer| {
            let admitted = parcel.accept(writer)?;
            Ok(Box::new(|| {
                admitted();
                let _ = reply.send(());
            }))
        });
        self.tables.tell(Write(change, Pace::AtOnce));
    }
}

impl Actor for InboxLog {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.tables.tell(CatchUp);
    }
}

impl Handler<Accept> for InboxLog {
    type Result = ();

    fn handle(&mut self, Accept(parcel, reply): Accept, context: &mut Context<Self>) {
        if parcel.bytes() > LARGEST_LOGGED {
            return self.pass_on(parcel, reply);
        }
        if self.queued.is_empty() {
            context.address().do_send(Sync);
        }
        self.queued.push((parcel, reply));
    }
}

impl Handler<Sync> for InboxLog {
    type Result = ();

    fn handle(&mut self, _: Sync, _: &mut Context<Self>) {
        faults::point("InboxLog");
        let (parcels, replies): (_, Vec<_>) = self.queued.drain(..).unzip();
        match self.store.log(parcels) {
            Ok(Logged::Yes { first }) => {
                for reply in replies {
                    let _ = reply.send(());
                }
                if first {
                    self.tables.tell(CatchUp);
                }
            }
            Ok(Logged::No(parcels)) => {
                for (parcel, reply) in parcels.into_iter().zip(replies) {
                    self.pass_on(parcel, reply);
                }
            }
            Err(error) => {
                report(&error);
                self.tables.tell(CatchUp);
            }
        }
    }
}
