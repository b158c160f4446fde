//! Runner: takes batches through WASM and into Postgres.
//!
//! It keeps nothing that matters. If it dies, the batches in its hands get no report, and run again.

mod batch;
mod contract;
mod network;
mod order;
mod postgres;
mod priority;
mod report;
mod sandbox;
mod stage;
mod worker;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use actix::{Actor, Context, Handler, Message};
use tokio::sync::oneshot;

pub use network::{Credential, Down, Network, Origin};
use postgres::Connection;
pub use postgres::{Action, CREATE_SCHEMA, Cell, Change, Database, Fault};
pub use report::{Batch, Ending, Report, Trouble};
pub use sandbox::{Instance, Module, Program, Sandbox};
pub use stage::{Acted, Stage, Take};
use worker::Crew;

use crate::event::Name;
use crate::faults;
use crate::supervisor::Supervised;

#[derive(Default)]
pub struct Runner {
    /// By database.
    crews: HashMap<Option<Name>, Crew>,
    /// The connections that checks use, by database.
    checkers: Rc<RefCell<HashMap<Name, Connection>>>,
}

impl Actor for Runner {
    type Context = Context<Self>;
}

/// The serial that Postgres has for each lane that it knows.
pub type Serials = BTreeMap<i64, i64>;

impl Supervised<Runner> {
    pub async fn run(&self, batch: Batch) -> Report {
        let (jobs, (reply, report)) = (batch.jobs.len(), oneshot::channel());
        self.tell(Run((batch, reply)));
        report.await.unwrap_or_else(|_| Report::interrupted(jobs, Trouble::Crashed))
    }

    /// Asks whether a database can take writes, and what it remembers of some lanes.
    /// After an outage, every connection to it is replaced: one may lead to the old primary.
    pub async fn check(
        &self,
        database: Arc<Database>,
        lanes: Vec<i64>,
        after_outage: bool,
    ) -> Result<Serials, String> {
        let (reply, answer) = oneshot::channel();
        self.tell(Check { database, lanes, after_outage, reply });
        answer.await.unwrap_or_else(|_| Err("the Runner was restarted".to_owned()))
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Run(worker::Work);

impl Handler<Run> for Runner {
    type Result = ();

    fn handle(&mut self, Run(work): Run, _: &mut Context<Self>) {
        faults::point("Runner");
        let database = work.0.database.as_ref().map(|database| database.name.clone());
        if let Err(error) = self.crews.entry(database).or_default().assign(work) {
            tracing::error!(%error, "cannot start a thread for a handler; raise the process's limits");
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Check {
    database: Arc<Database>,
    lanes: Vec<i64>,
    after_outage: bool,
    reply: oneshot::Sender<Result<Serials, String>>,
}

impl Handler<Check> for Runner {
    type Result = ();

    fn handle(
        &mut self,
        Check { database, lanes, after_outage, reply }: Check,
        _: &mut Context<Self>,
    ) {
        if after_outage {
            self.crews.remove(&Some(database.name.clone()));
        }
        let checkers = self.checkers.clone();
        let kept = checkers.borrow_mut().remove(&database.name);
        let check = async move {
            let mut connection = match kept.filter(|kept| !after_outage && kept.serves(&database)) {
                Some(connection) => connection,
                None => database.connect("check").await?,
            };
            let serials = connection.check(&lanes).await;
            // The outage may be a want of connections, in which case a handler needs this one.
            if after_outage || serials.is_err() {
                connection.close().await;
            } else {
                checkers.borrow_mut().insert(database.name.clone(), connection);
            }
            serials
        };
        actix::spawn(async { drop(reply.send(check.await.map_err(|fault| fault.to_string()))) });
    }
}
