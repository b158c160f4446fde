//! Rebuilds actors that panic or stop.
//!
//! actix's own supervisor restarts nothing that panics. This one builds a new actor from a factory,
//! which recovers what it needs from the inbox. Messages that the old one held are dropped, so
//! their senders see an error. Past the restart budget it asks the process to exit.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::dev::ToEnvelope;
use actix::{Actor, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message};
use arc_swap::ArcSwap;
use futures_util::FutureExt;
use tokio::sync::watch;

const BUDGET: usize = 10;
const BUDGET_WINDOW: Duration = Duration::from_mins(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Supervisor {
    /// The actor that used up its budget.
    exhausted: watch::Sender<Option<&'static str>>,
}

impl Supervisor {
    /// Runs an actor on `arbiter` for as long as that lives.
    pub fn start<A: Actor<Context = Context<A>>>(
        &self,
        name: &'static str,
        arbiter: &ArbiterHandle,
        factory: impl Fn() -> A + Send + 'static,
    ) -> Supervised<A> {
        let (sender, mailbox) = actix::dev::channel::channel(0);
        let current = Arc::new(ArcSwap::from_pointee(Addr::new(sender)));
        let (supervisor, address) = (self.clone(), Supervised(current.clone()));
        arbiter.spawn_fn(move || {
            let context = Context::with_receiver(mailbox);
            actix::spawn(supervisor.keep_running(name, context, address, factory));
        });
        Supervised(current)
    }

    /// Resolves with the name of an actor that keeps failing.
    pub async fn given_up(&self) -> &'static str {
        let mut exhausted = self.exhausted.subscribe();
        let name = exhausted.wait_for(Option::is_some).await.ok().and_then(|name| *name);
        name.expect("`self` keeps the sender alive")
    }

    async fn keep_running<A: Actor<Context = Context<A>>>(
        self,
        name: &'static str,
        mut context: Context<A>,
        address: Supervised<A>,
        factory: impl Fn() -> A,
    ) {
        let restarts = metrics::counter!("webhook_actor_restarts_total", "actor" => name);
        let mut budget = Budget::default();
        loop {
            let life = async { context.into_future(factory()).await };
            let panicked = AssertUnwindSafe(life).catch_unwind().await.is_err();

            // The new mailbox opens first, so that messages wait out the backoff.
            context = Context::new();
            context.set_mailbox_capacity(0);
            address.0.store(Arc::new(context.address()));

            let Some(backoff) = budget.spend(Instant::now()) else {
                self.exhausted.send_replace(Some(name));
                return;
            };
            restarts.increment(1);
            tracing::error!(actor = name, panicked, "an actor ended, and is being rebuilt");
            tokio::time::sleep(backoff).await;
        }
    }
}

/// The address of whichever incarnation of an actor is alive.
pub struct Supervised<A: Actor>(Arc<ArcSwap<Addr<A>>>);

impl<A: Actor> Clone for Supervised<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Actor> Supervised<A> {
    /// Mailboxes do not push back, so whoever sends must bound its own messages.
    pub fn tell<M: Message<Result = ()> + Send + 'static>(&self, message: M)
    where
        A: Handler<M>,
        A::Context: ToEnvelope<A, M>,
    {
        self.0.load().do_send(message);
    }
}

#[derive(Default)]
struct Budget {
    restarts: VecDeque<Instant>,
}

impl Budget {
    /// How long to wait before a restart, or `None` if there have been too many.
    fn spend(&mut self, now: Instant) -> Option<Duration> {
        self.restarts.retain(|&at| now - at < BUDGET_WINDOW);
        let recent = self.restarts.len();
        self.restarts.push_back(now);
        (recent < BUDGET).then(|| MAX_BACKOFF.min(FIRST_BACKOFF * (1 << recent)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_back_off_until_the_budget_is_spent_and_are_forgotten_later() {
        let (mut budget, now) = (Budget::default(), Instant::now());
        let backoffs: Vec<_> = (0..BUDGET).map(|_| budget.spend(now).unwrap()).collect();
        assert!(backoffs.is_sorted());
        assert_eq!((backoffs[0], backoffs[BUDGET - 1]), (FIRST_BACKOFF, MAX_BACKOFF));
        assert_eq!(budget.spend(now), None);
        assert_eq!(budget.spend(now + BUDGET_WINDOW), Some(FIRST_BACKOFF));
    }
}
