//! `hookmoor.toml`.
//!
//! [`ConfigFile`] is the file as written, which is all that most commands need. [`Config`] is that
//! with its secrets read and its names checked. Every error names the file, the line and the fix.
//!
//! The doc comments on the file's tables and keys become its JSON Schema and its reference page.

mod credentials;
mod error;
mod file;
mod filter;
mod handler;
mod json_schema;
mod monitoring;
mod node;
mod retention;
mod schema;
mod secret;
mod source;
mod sweep;
#[cfg(test)]
mod tests;
mod traffic;
mod trial;
mod values;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arc_swap::ArcSwap;
use ipnet::IpNet;

pub use error::ConfigError;
pub use file::ConfigFile;
pub use filter::Subject;
pub use handler::{Handler, ModuleSource, Retry};
pub use json_schema::json_schema;
pub use monitoring::{Alerts, Traces};
pub use node::{Node, Role};
pub use retention::Retention;
pub use source::Source;
pub use sweep::{Listing, Login, Sweep};

use crate::data_dir::{DataDir, Space};
use crate::event::Name;
use crate::runner::Database;
use crate::text::suggest;

/// The config in force, which a reload replaces whole.
pub type LiveConfig = Arc<ArcSwap<Config>>;

pub struct Config {
    pub fixed: Fixed,
    disk_reserve: Option<u64>,
    pub trusted_proxies: Vec<IpNet>,
    /// `None` for a file. Only a restart changes it.
    pub inbox: Option<Arc<Database>>,
    /// To tell whether nodes agree.
    pub fingerprint: String,
    pub databases: BTreeMap<Name, Arc<Database>>,
    /// By database.
    pub max_connections: BTreeMap<Name, usize>,
    pub sources: BTreeMap<Name, Arc<Source>>,
    pub handlers: BTreeMap<Name, Arc<Handler>>,
    pub alerts: Option<Alerts>,
    pub traces: Option<Traces>,
    /// By path, without a trailing slash.
    paths: HashMap<String, Arc<Source>>,
}

/// What only a restart can change.
#[derive(Debug, Clone, PartialEq)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub data_dir: DataDir,
    pub node: Node,
    pub keep_alive: Duration,
    pub tls: Option<Tls>,
}

/// HTTPS for intake. The files are read again as they change, but their paths need a restart.
#[derive(Debug, Clone, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The path of the certificate chain, as PEM.
    #[schema(value_type = String)]
    pub certificate: PathBuf,
    /// The path of its private key, as unencrypted PEM.
    #[schema(value_type = String)]
    pub key: PathBuf,
}

impl Config {
    pub fn source_at(&self, path: &str) -> Option<&Arc<Source>> {
        self.paths.get(path.trim_end_matches('/'))
    }

    /// The room on the data folder's disk, with the reserve that this config keeps.
    pub fn space(&self) -> std::io::Result<Space> {
        self.fixed.data_dir.space(self.disk_reserve)
    }

    pub fn handler(&self, name: &str) -> anyhow::Result<Arc<Handler>> {
        let known = || suggest(name, self.handlers.keys().map(|name| &**name));
        self.handlers
            .get(name)
            .cloned()
            .ok_or_else(|| anyhow!("there is no handler `{name}`; {}", known()))
    }

    /// Carries over each source's traffic, and when its secrets last matched.
    pub fn inherit(&self, old: &Self) {
        for (name, source) in &self.sources {
            if let Some(old) = old.sources.get(name) {
                source.inherit(old);
            }
            // A new source's time starts now.
            source.traffic();
        }
    }
}
