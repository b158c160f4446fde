//! Several nodes on one Postgres inbox. What a single node must do on it, the other tests say:
//! `scripts/test` runs them a second time with `HOOKMOOR_INBOX=postgres`.

mod changes;
mod database;
mod leases;
mod oracle;
mod soak;
mod upkeep;

use serde_json::Value;

use crate::harness::*;

/// A node that is not yet running, with its inbox and its handlers' database at these URLs.
fn node_at(inbox_url: &str, database_url: &str, name: &str, config: &str) -> Project {
    let mut project = Project::new(database_url, &node_config(name, config));
    project.env.push(("INBOX_URL".into(), inbox_url.into()));
    project
}

fn node_config(name: &str, config: &str) -> String {
    format!("inbox.url = {{ env = 'INBOX_URL' }}\nnode.name = '{name}'\n{config}")
}

pub fn node(db: &Postgres, name: &str, config: &str) -> Project {
    node_at(&db.url(), &db.url(), name, config)
}

/// Nodes named `n0`, `n1` and so on.
fn nodes<const N: usize>(db: &Postgres, config: &str) -> [Engine; N] {
    std::array::from_fn(|index| node(db, &format!("n{index}"), config).start())
}

/// The names of the nodes of which something is true, as one of them sees it.
fn nodes_that(engine: &Engine, holds: impl Fn(&Value) -> bool) -> Vec<String> {
    let status = engine.status();
    let nodes = status["nodes"].as_array().unwrap().iter().filter(|node| holds(node));
    nodes.map(|node| node["name"].as_str().unwrap().to_owned()).collect()
}
