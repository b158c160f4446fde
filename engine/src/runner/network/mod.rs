//! Outside calls: where a handler may send them, and what the engine adds on the way.
//!
//! The guest never holds a socket or a secret. It describes a request, and gets a whole answer.

mod call;
mod credential;
mod origin;

pub use call::{Calls, Down};
pub use credential::Credential;
pub use origin::Origin;
use url::Url;

use crate::event::Name;

/// One handler's grants.
#[derive(Clone)]
pub struct Network {
    handler: Name,
    grants: Vec<(Origin, Vec<Credential>)>,
    /// The module sees its grants as usual, but no call goes out.
    sealed: bool,
}

impl Network {
    pub fn new(handler: Name) -> Self {
        Self { handler, grants: Vec::new(), sealed: false }
    }

    pub fn allow(&mut self, origin: Origin, credentials: Vec<Credential>) {
        self.grants.push((origin, credentials));
        // The first that matches is used, and an exact host says more than a pattern.
        self.grants
            .sort_by_key(|(origin, credentials)| (credentials.is_empty(), origin.is_pattern()));
    }

    pub fn is_granted(&self) -> bool {
        !self.grants.is_empty()
    }

    /// For tests and rehearsals.
    pub fn sealed(&self) -> Self {
        Self { sealed: true, ..self.clone() }
    }

    /// The kinds of credential that a call to `url` would get, or `None` if it would be refused.
    pub fn describe(&self, url: &str) -> Option<String> {
        let credentials = self.grant(&url.parse().ok()?).ok()?;
        Some(credentials.iter().map(Credential::kind).collect::<Vec<_>>().join(","))
    }

    /// Whether the config allows this host only through a pattern.
    fn is_one_of_many(&self, url: &Url) -> bool {
        self.grants.iter().all(|(origin, _)| origin.is_pattern() || !origin.covers(url))
    }

    /// The error names the line that would allow it.
    fn grant(&self, url: &Url) -> Result<&[Credential], String> {
        let grant = self.grants.iter().find(|(origin, _)| origin.covers(url));
        grant.map(|grant| &grant.1[..]).ok_or_else(|| {
            let (origin, handler) = (Origin::of(url), &self.handler);
            format!(
                "a call to {origin} was refused; to allow it, put `allow_hosts = [\"{origin}\"]` under [handlers.{handler}]"
            )
        })
    }
}
