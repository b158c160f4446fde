//! `HttpIngress`: the listening socket, and the HTTP threads behind it.
//!
//! The socket outlives the actor, so connections wait in its backlog while the actor is rebuilt.

mod body;
mod peer;
mod receive;
mod tls;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::{
    Actor, ActorContext, ActorFutureExt, Arbiter, AsyncContext, Context, Handler, Message,
    WrapFuture,
};
use actix_web::dev::{Server, ServerHandle};
use actix_web::{App, HttpServer, web};
use tokio::sync::oneshot;

pub use body::Bodies;
use receive::{Desk, receive};
pub use tls::Identity;

use crate::faults;
use crate::rejections::Rejections;
use crate::supervisor::Supervisor;
use crate::verifier::{self, Verifier};

const HEAD_WITHIN: Duration = Duration::from_secs(15);
/// Stopping closes idle connections, and one that was just accepted looks idle until its request comes.
const LAST_CALL: Duration = Duration::from_millis(300);
const DRAIN_SECONDS: u64 = 10;
const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// For each HTTP thread. It bounds how many compressed bodies are being expanded at once.
const BLOCKING_THREADS: usize = 2;

/// What an `HttpIngress` is built from.
#[derive(Clone)]
pub struct Parts {
    pub listener: Arc<TcpListener>,
    pub identity: Option<Arc<Identity>>,
    pub bodies: Arc<Bodies>,
    pub draining: Arc<AtomicBool>,
    pub rejections: Arc<Rejections>,
    pub supervisor: Supervisor,
    pub verifier: verifier::Parts,
}

pub struct HttpIngress {
    parts: Parts,
    /// None once it has been told to stop.
    server: Option<ServerHandle>,
}

impl HttpIngress {
    pub fn new(parts: Parts) -> Self {
        Self { parts, server: None }
    }

    fn serve(&self) -> io::Result<Server> {
        let parts = self.parts.clone();
        let app = move || {
            let Parts { bodies, draining, rejections, supervisor, verifier: for_verifier, .. } =
                parts.clone();
            let config = for_verifier.config.clone();
            let factory = move || Verifier::new(for_verifier.clone());
            let verifier = supervisor.start("Verifier", &Arbiter::current(), factory);
            App::new()
                .app_data(web::Data::new(Desk { config, bodies, draining, rejections, verifier }))
                .default_service(web::to(receive))
        };
        let server = HttpServer::new(app)
            .keep_alive(self.parts.verifier.config.load().fixed.keep_alive)
            .client_request_timeout(HEAD_WITHIN)
            .tcp_nodelay(true)
            .worker_max_blocking_threads(BLOCKING_THREADS)
            .shutdown_timeout(DRAIN_SECONDS)
            .disable_signals();
        let listener = self.parts.listener.try_clone()?;
        Ok(match self.parts.identity.clone() {
            Some(identity) => server.listen_rustls_0_23(listener, identity.server_config())?.run(),
            None => server.listen(listener)?.run(),
        })
    }
}

impl Actor for HttpIngress {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let server = self.serve().inspect(|server| self.server = Some(server.handle()));
        // A task of its own, so that it can finish its requests after this actor has panicked.
        let running = actix::spawn(async { server?.await });
        context.spawn(running.into_actor(self).map(|ended, this, context| {
            if this.server.is_some() || !matches!(ended, Ok(Ok(()))) {
                tracing::error!(?ended, "the HTTP server ended");
                context.stop();
            }
        }));
        context.run_interval(REFRESH_EVERY, |this, _| {
            faults::point("HttpIngress");
            this.parts.identity.iter().for_each(|identity| identity.refresh());
        });
    }
}

impl Drop for HttpIngress {
    fn drop(&mut self) {
        // The order is sent at once. Its future only says when it has been carried out.
        drop(self.server.take().map(|server| server.stop(true)));
    }
}

/// Takes no more connections, and answers once the requests in progress have been answered.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Drain(pub oneshot::Sender<()>);

impl Handler<Drain> for HttpIngress {
    type Result = ();

    fn handle(&mut self, Drain(drained): Drain, _: &mut Context<Self>) {
        let Some(server) = self.server.take() else {
            return;
        };
        self.parts.draining.store(true, Ordering::Relaxed);
        actix::spawn(async move {
            server.pause().await;
            tokio::time::sleep(LAST_CALL).await;
            server.stop(true).await;
            let _ = drained.send(());
        });
    }
}
