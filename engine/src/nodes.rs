//! The nodes that share an inbox, as each describes itself to the others once a second.
//!
//! It is how any node can answer for all: which are there, what holds them up, and what they refused.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Role;
use crate::event::{Moment, Name};
use crate::inbox::{self, Inbox, Member};
use crate::rejections::Rejection;
use crate::scheduler::Reach;
use crate::telemetry::Tally;

/// All that one node says of itself. Nodes of two releases read each other's, so fields may be missing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub name: Option<String>,
    pub role: Role,
    pub intake: Option<SocketAddr>,
    pub version: String,
    pub config: String,
    pub databases: BTreeMap<Name, Reach>,
    /// By handler: why its outside calls are failing.
    pub targets: BTreeMap<Name, String>,
    /// By handler: why it cannot run the latest module.
    pub refused: BTreeMap<Name, String>,
    /// By source: the requests accepted and refused since it started.
    pub requests: BTreeMap<Name, [u64; 2]>,
    pub rejections: Vec<Rejection>,
    /// Its last few seconds, each with its number, for the charts.
    pub seconds: Vec<(u64, Tally)>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct NodeStatus {
    pub name: String,
    pub role: Role,
    pub version: String,
    /// A hash of its config, without the keys that are a node's own.
    pub config: String,
    /// From that of most nodes.
    pub config_differs: bool,
    pub started_at: Moment,
    pub seen_at: Moment,
    /// False once it has been silent for so long that its work has moved.
    pub alive: bool,
    /// Whether it sweeps, prunes and alerts.
    pub leads: bool,
    /// Whether it is the one that answered.
    pub this: bool,
}

pub struct Nodes {
    inbox: Inbox,
    known: ArcSwap<Vec<(NodeStatus, Report)>>,
}

impl Nodes {
    pub fn new(inbox: Inbox) -> Self {
        Self { inbox, known: ArcSwap::default() }
    }

    pub fn publish(&self, report: &Report) {
        let json = serde_json::to_vec(report).expect("a report is plain data");
        self.inbox.publish(json, report.role.receives());
    }

    /// Empty unless the inbox is shared.
    pub async fn refresh(&self) -> inbox::Result<Vec<NodeStatus>> {
        let mut nodes: Vec<_> =
            self.inbox.members().await?.into_iter().filter_map(describe).collect();
        // One that crashed and came back is there twice.
        let latest: BTreeMap<_, _> =
            nodes.iter().map(|(node, _)| (node.name.clone(), node.started_at)).collect();
        nodes.retain(|(node, _)| node.alive || latest[&node.name] == node.started_at);

        let configs =
            nodes.iter().filter(|it| it.0.alive).map(|it| it.0.config.clone()).collect::<Vec<_>>();
        // Of equals the last is taken, which after `rev` is the oldest node's.
        let usual = configs
            .iter()
            .rev()
            .max_by_key(|&config| configs.iter().filter(|&it| it == config).count());
        for (node, _) in &mut nodes {
            node.config_differs = node.alive && Some(&node.config) != usual;
        }
        let statuses = nodes.iter().map(|(node, _)| node.clone()).collect();
        self.known.store(Arc::new(nodes));
        Ok(statuses)
    }

    /// What the other live nodes have to say, as of the last refresh.
    pub fn ask<T, I: IntoIterator<Item = T>>(
        &self,
        question: impl Fn(&NodeStatus, &Report) -> I,
    ) -> Vec<T> {
        let known = self.known.load();
        let others = known.iter().filter(|(node, _)| node.alive && !node.this);
        others.flat_map(|(node, report)| question(node, report)).collect()
    }
}

fn describe(member: Member) -> Option<(NodeStatus, Report)> {
    let Member { started_at, seen_at, is_this, alive, leads, address, report, .. } = member;
    let report: Report = serde_json::from_slice(&report).ok()?;
    let (address, port) = (
        address.unwrap_or_else(|| "local".into()),
        report.intake.map(|it| format!(":{}", it.port())),
    );
    let status = NodeStatus {
        name: report.name.clone().unwrap_or_else(|| address + &port.unwrap_or_default()),
        role: report.role,
        version: report.version.clone(),
        config: report.config.clone(),
        config_differs: false,
        started_at,
        seen_at,
        alive,
        leads,
        this: is_this,
    };
    Some((status, report))
}
