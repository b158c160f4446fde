//! `[inbox]` and `[node]`: an inbox that several nodes share, and this one's part.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml::Spanned;
use utoipa::ToSchema;

use super::secret::Secret;
use super::{ConfigError, ConfigFile, Source};
use crate::event::Name;
use crate::runner::Database;

/// The keys in which nodes of one cluster are meant to differ.
const OWN_KEYS: [&str; 7] = ["listen", "admin", "data_dir", "disk_reserve", "tls", "node", "inbox"];

/// Where accepted events are kept. Only a restart changes it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InboxTable {
    /// A Postgres that several nodes share. Without it, the inbox is a file in `data_dir`.
    #[schema(value_type = Option<Secret>)]
    url: Option<Spanned<Secret>>,
}

/// This node's part, among those that share an inbox. Only a restart changes it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    /// How `status` and the dashboard show it. By default it is its address and port.
    pub name: Option<String>,
    /// `"receive"` runs no handlers, and `"process"` takes no webhooks.
    #[serde(default)]
    #[schema(default = json!(Role::default()))]
    pub role: Role,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Both,
    Receive,
    Process,
}

impl Role {
    pub fn receives(self) -> bool {
        self != Self::Process
    }

    pub fn processes(self) -> bool {
        self != Self::Receive
    }
}

impl ConfigFile {
    /// `None` for a file.
    pub fn inbox(&self) -> Result<Option<Arc<Database>>, ConfigError> {
        match &self.root.inbox.url {
            Some(url) => Ok(Some(Arc::new(self.database_at(&"inbox".into(), url, "the inbox")?))),
            None if self.root.node.role == Role::Both => Ok(None),
            None => Err(ConfigError::Invalid {
                place: self.document.path.display().to_string(),
                message: "a node with a `role` needs others to do the rest; give [inbox] a `url`, or remove `role`".into(),
            }),
        }
    }

    /// Alike for configs that mean the same, whatever their comments and order, and have the same secrets.
    pub(super) fn fingerprint(&self, sources: &BTreeMap<Name, Arc<Source>>) -> String {
        let mut keys: serde_json::Map<_, _> =
            toml::from_str(&self.document.text).unwrap_or_default();
        keys.retain(|key, _| !OWN_KEYS.contains(&&**key));
        let mut keys = serde_json::Value::Object(keys);
        keys.sort_all_objects();
        let mut hasher = Sha256::new_with_prefix(keys.to_string());
        for secret in sources.values().flat_map(|source| &source.secrets) {
            hasher.update(&secret.fingerprint);
        }
        hex::encode(&hasher.finalize()[..4])
    }
}
