//! `InboxStore`: the tables' one writer. Each commit takes all that has queued up, and under a steady
//! stream it waits a little for more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, AsyncContext, Context, Handler, Message};

use super::intake::Then;
use super::{Store, Writer};
use crate::faults;
use crate::inbox::{InboxError, Result};

const REOPEN_EVERY: Duration = Duration::from_millis(250);
/// This many events in one commit mean a steady stream. The next commit then waits for `STRIDE`,
/// unless something that is in a hurry comes. No sender waits for that, and a trickle never does.
const STREAM: usize = 8;
const STRIDE: Duration = Duration::from_millis(20);
/// Each handler in a commit costs it a page of its own queue, so many handlers stretch the stride.
const STRIDE_FOR_A_HANDLER: Duration = Duration::from_micros(500);
const LONGEST_STRIDE: Duration = Duration::from_millis(100);

/// Goes to the back of the mailbox, so that everything already waiting shares the sync.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Sync;

/// Makes a change, and returns what to do once it is durable.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Write(pub Change, pub Pace);

#[derive(Clone, Copy)]
pub(super) enum Pace {
    AtOnce,
    /// Under a steady stream it waits for the next commit.
    Leisurely,
}

pub(super) type Change = Box<dyn FnOnce(&mut Writer) -> Result<Then> + Send>;

/// The log has more for the tables, or has failed.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct CatchUp;

pub(super) struct InboxStore {
    store: Arc<Store>,
    queued: Vec<Change>,
    /// A `Sync` is in its mailbox.
    syncing: bool,
    resting_until: Instant,
    /// When it will next look for work by itself.
    alarm: Option<Instant>,
}

impl InboxStore {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            queued: Vec::new(),
            syncing: false,
            resting_until: Instant::now(),
            alarm: None,
        }
    }

    fn commit(&mut self, context: &mut Context<Self>) {
        let changes = std::mem::take(&mut self.queued);
        let (began, is_stream) = (Instant::now(), self.store.events_waiting() >= STREAM);
        let committed = self.store.write(|writer| {
            if is_stream {
                let handlers = writer.handlers_touched().try_into().unwrap_or(u32::MAX);
                let stride = (STRIDE_FOR_A_HANDLER * handlers).clamp(STRIDE, LONGEST_STRIDE);
                self.resting_until = began + stride;
            }
            let replies: Result<Vec<_>> = changes.into_iter().map(|it| it(writer)).collect();
            faults::point("InboxStore");
            replies
        });
        match committed {
            Ok(replies) => return replies.into_iter().for_each(|reply| reply()),
            Err(error) => report(&error),
        }
        self.look_again(Instant::now() + REOPEN_EVERY, context);
    }

    /// redb refuses all writes after one I/O error, until the file is opened again.
    fn reopen(&mut self, context: &mut Context<Self>) {
        match self.store.reopen() {
            Ok(()) => tracing::info!("the inbox is open again"),
            Err(error) => {
                tracing::debug!(%error, "the inbox cannot be reopened yet");
                self.look_again(Instant::now() + REOPEN_EVERY, context);
            }
        }
    }

    fn look(&mut self, context: &mut Context<Self>) {
        if !self.store.is_open() {
            self.queued.clear();
            self.reopen(context);
        } else if Instant::now() < self.resting_until {
            self.look_again(self.resting_until, context);
        } else if self.store.is_behind() || !self.queued.is_empty() {
            self.sync_soon(context);
        }
    }

    fn sync_soon(&mut self, context: &mut Context<Self>) {
        if !std::mem::replace(&mut self.syncing, true) {
            context.address().do_send(Sync);
        }
    }

    fn look_again(&mut self, at: Instant, context: &mut Context<Self>) {
        if self.alarm.is_none_or(|alarm| at < alarm) {
            self.alarm = Some(at);
            context.run_later(at - Instant::now(), |this, context| {
                this.alarm = None;
                this.look(context);
            });
        }
    }
}

impl Actor for InboxStore {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.look(context);
    }
}

impl Handler<Write> for InboxStore {
    type Result = ();

    fn handle(&mut self, Write(change, pace): Write, context: &mut Context<Self>) {
        self.queued.push(change);
        match pace {
            Pace::Leisurely if Instant::now() < self.resting_until => {
                self.look_again(self.resting_until, context);
            }
            _ => self.sync_soon(context),
        }
    }
}

impl Handler<Sync> for InboxStore {
    type Result = ();

    fn handle(&mut self, _: Sync, context: &mut Context<Self>) {
        self.syncing = false;
        self.commit(context);
    }
}

impl Handler<CatchUp> for InboxStore {
    type Result = ();

    fn handle(&mut self, _: CatchUp, context: &mut Context<Self>) {
        if self.store.is_open() {
            self.look(context);
        } else {
            self.look_again(Instant::now() + REOPEN_EVERY, context);
        }
    }
}

/// A store that was already closed has been reported.
pub(super) fn report(error: &InboxError) {
    if !matches!(error, InboxError::Closed) {
        tracing::error!(%error, "a commit failed; senders get 503 until the inbox reopens");
    }
}
