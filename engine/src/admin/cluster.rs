//! Answers that take every node into account. With a file, there are no others.

use std::net::SocketAddr;
use std::time::Duration;

use super::Admin;
use crate::alerts::Vitals;
use crate::nodes::{NodeStatus, Report};
use crate::rejections::Rejection;
use crate::scheduler::Reach;

const REPORT_EVERY: Duration = Duration::from_millis(500);
const REJECTIONS_SHARED: usize = 50;

impl Admin {
    /// Runs as long as the engine does.
    pub async fn keep_in_touch(&self, intake: Option<SocketAddr>) {
        while self.inbox.is_shared() {
            self.nodes.publish(&self.report(intake));
            tokio::time::sleep(REPORT_EVERY).await;
            // The inbox has logged its trouble.
            let _ = self.nodes.refresh().await;
        }
    }

    pub fn report(&self, intake: Option<SocketAddr>) -> Report {
        let config = self.config.load();
        let by_handler = |find: &dyn Fn(&str) -> Option<String>| {
            config.handlers.keys().filter_map(|name| Some((name.clone(), find(name)?))).collect()
        };
        // A path that led nowhere may hold a token, and no secret goes into the inbox.
        let rejections = self.rejections.latest().into_iter().filter(|it| it.source.is_some());
        Report {
            name: config.fixed.node.name.clone(),
            role: config.fixed.node.role,
            intake,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            config: config.fingerprint.clone(),
            databases: config
                .databases
                .keys()
                .map(|name| (name.clone(), self.outages.of(name)))
                .collect(),
            targets: by_handler(&|name| self.outages.of_target(name)),
            refused: by_handler(&|name| self.deployments.refusal(name)),
            requests: config
                .sources
                .iter()
                .map(|(name, it)| (name.clone(), it.traffic().counts()))
                .collect(),
            rejections: rejections.take(REJECTIONS_SHARED).collect(),
            seconds: self.watch.history.lock().own_latest(),
        }
    }

    /// Down if it is for any node.
    pub(super) fn reach(&self, database: &str) -> Reach {
        let others = self.nodes.ask(|_, report| report.databases.get(database).cloned());
        let gravity = |reach: &Reach| match reach {
            Reach::Unchecked => 0,
            Reach::Up => 1,
            Reach::Down { .. } => 2,
        };
        others
            .into_iter()
            .chain([self.outages.of(database)])
            .max_by_key(gravity)
            .unwrap_or_default()
    }

    pub(super) fn target_problem(&self, handler: &str) -> Option<String> {
        (self.outages.of_target(handler))
            .or_else(|| self.nodes.ask(|_, it| it.targets.get(handler).cloned()).pop())
    }

    pub(super) fn refusal(&self, handler: &str) -> Option<String> {
        let elsewhere = |node: &NodeStatus, it: &Report| {
            it.refused.get(handler).map(|why| format!("on {}: {why}", node.name))
        };
        self.deployments.refusal(handler).or_else(|| self.nodes.ask(elsewhere).pop())
    }

    pub(super) fn has_worker(&self) -> bool {
        self.config.load().fixed.node.role.processes()
            || self.nodes.ask(|_, it| [it.role.processes()]).contains(&true)
    }

    /// This node's, and those of the others' latest that are `wanted`. Newest first.
    pub(super) fn with_others(
        &self,
        mut own: Vec<Rejection>,
        wanted: impl Fn(&Rejection) -> bool,
    ) -> Vec<Rejection> {
        own.extend(self.nodes.ask(|_, it| {
            it.rejections.iter().filter(|it| wanted(it)).cloned().collect::<Vec<_>>()
        }));
        own.sort_by_key(|rejection| std::cmp::Reverse(rejection.at));
        own
    }

    /// For alerts. Metrics count each node's requests apart.
    pub async fn vitals_of_all(&self) -> Vitals {
        let mut vitals = self.vitals().await;
        for source in &mut vitals.sources {
            for [accepted, refused] in
                self.nodes.ask(|_, it| it.requests.get(&source.name).copied())
            {
                source.requests = [source.requests[0] + accepted, source.requests[1] + refused];
            }
        }
        vitals
    }
}
