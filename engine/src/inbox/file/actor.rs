//! `InboxStore`: the one writer. It commits whatever has queued up, with no timer, so a lone request
//! is fast and a crowd shares a sync.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message};

use super::{Store, Writer};
use crate::faults;
use crate::inbox::{Result, Signals};

const REOPEN_EVERY: Duration = Duration::from_millis(250);

/// Makes a change, and returns what to do once it is durable. If it never is, that is dropped.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Write(pub Change);

type Change = Box<dyn FnOnce(&mut Writer) -> Result<Box<dyn FnOnce() + Send>> + Send>;

#[derive(Message)]
#[rtype(result = "()")]
struct Commit;

pub(super) struct InboxStore {
    store: Arc<Store>,
    signals: Arc<Signals>,
    queued: Vec<Change>,
}

impl InboxStore {
    pub fn new(store: Arc<Store>, signals: Arc<Signals>) -> Self {
        Self { store, signals, queued: Vec::new() }
    }

    /// redb refuses all writes after one I/O error, until the file is opened again.
    fn reopen(&mut self, context: &mut Context<Self>) {
        match self.store.reopen() {
            Ok(()) => tracing::info!("the inbox is open again"),
            Err(error) => {
                tracing::debug!(%error, "the inbox cannot be reopened yet");
                context.run_later(REOPEN_EVERY, Self::reopen);
            }
        }
    }
}

impl Actor for InboxStore {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if !self.store.is_open() {
            self.reopen(context);
        }
    }
}

impl Handler<Write> for InboxStore {
    type Result = ();

    fn handle(&mut self, Write(change): Write, context: &mut Context<Self>) {
        // It goes to the back of the mailbox, so everything already waiting joins this commit.
        if self.queued.is_empty() {
            context.address().do_send(Commit);
        }
        self.queued.push(change);
    }
}

impl Handler<Commit> for InboxStore {
    type Result = ();

    fn handle(&mut self, _: Commit, context: &mut Context<Self>) {
        let changes = std::mem::take(&mut self.queued);
        if !self.store.is_open() {
            return;
        }
        let committed = self.store.write(|writer| {
            let replies =
                changes.into_iter().map(|change| change(writer)).collect::<Result<Vec<_>>>()?;
            faults::point("InboxStore");
            Ok((replies, writer.take_woken()))
        });
        match committed {
            Ok((replies, woken)) => {
                for reply in replies {
                    reply();
                }
                self.signals.wake(woken);
            }
            Err(error) => {
                tracing::error!(%error, "a commit failed; senders get 503 until the inbox reopens");
                context.run_later(REOPEN_EVERY, Self::reopen);
            }
        }
    }
}
