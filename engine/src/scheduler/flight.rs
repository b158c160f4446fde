//! A batch, from when it is claimed until its outcomes are in the inbox.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::Parts;
use super::announce::{announce, blocker};
use super::health::lane_id;
use super::line::Line;
use super::settle::{Circumstances, settle};
use crate::dead_letter::Died;
use crate::deploy::Deployed;
use crate::event::{Job, Mark, Moment, State};
use crate::inbox::{self, HandlerRecord, Inbox, Lease, Settled};
use crate::runner::{Batch, Report, Trouble};

pub struct Flight {
    pub deployed: Arc<Deployed>,
    pub lane: usize,
    pub lease: Lease,
    pub jobs: Vec<Arc<Job>>,
    pub started: Instant,
}

impl Flight {
    pub fn batch(&self, inbox: &Inbox, record: &HandlerRecord, line: &Line, now: Moment) -> Batch {
        let Deployed { config, program } = &*self.deployed;
        let database = config.database.as_ref().map_or("", |database| &database.name);
        let id = lane_id(inbox, &config.name, database, self.lease.lane().unwrap_or(self.lane));
        let interrupted =
            matches!(&self.jobs[0].delivery.state, State::Pending(it) if it.interruptions > 0);
        Batch {
            program: program.clone(),
            database: config.database.clone(),
            jobs: self.jobs.clone(),
            mark: Mark { lane: id, serial: record.marks.get(&id).copied().unwrap_or(0) },
            take_turns: line.is_contended(now),
            strict_order: config.strict_order,
            target_works: interrupted && line.target.works(),
        }
    }

    /// Queues the outcomes for the inbox. If they never reach it, the deliveries run again and the
    /// ledger decides.
    pub fn land(self, report: Report, parts: &Parts) {
        let suspected_of = match &report.trouble {
            _ if self.jobs.len() > 1 => None,
            Some(Trouble::Outage(reason) | Trouble::Contention(reason)) => Some(reason.as_str()),
            Some(Trouble::TargetDown(down)) if down.may_be_the_event => Some(&*down.reason),
            Some(Trouble::Crashed) => Some("the Runner panicked"),
            _ => None,
        };
        let batch = Circumstances {
            now: Moment::now(),
            took: self.started.elapsed(),
            version: self.deployed.program.module.version,
            retry: self.deployed.config.retry,
            mark: report.mark,
            suspected_of,
        };

        let (mut deliveries, mut died, mut cleared) = (Vec::new(), Vec::new(), HashSet::new());
        for (job, ending) in self.jobs.iter().zip(report.endings) {
            let Some(next) = settle(&job.delivery, ending, &batch, fastrand::f64()) else {
                continue;
            };
            let may_be_logged = !parts.inbox.is_being_erased(job.seq);
            if may_be_logged {
                announce(&parts.series, job, &next, batch.took);
            }
            let got_past = blocker(&job.delivery).filter(|&was| blocker(&next) != Some(was));
            cleared.extend(got_past.map(str::to_owned));
            if may_be_logged && next.state == State::Dead {
                died.push((job.event.clone(), next.clone()));
            }
            deliveries.push((job.seq, next));
        }
        if deliveries.is_empty() {
            return;
        }

        let settled = parts.inbox.settle(self.lease, Settled { deliveries, mark: report.mark });
        let (inbox, dead_letter) = (parts.inbox.clone(), parts.dead_letter.clone());
        let handler = self.deployed.config.name.clone();
        actix::spawn(async move {
            settled.await?;
            if !died.is_empty() {
                dead_letter.tell(Died(died));
            }
            for blocker in cleared {
                inbox.unblock(handler.clone(), Some(blocker)).await?;
            }
            inbox::Result::Ok(())
        });
    }
}
