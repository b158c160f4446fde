//! A handler's `credentials`: what the engine adds to its calls to one host.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use super::error::Document;
use super::secret::Secret;
use crate::list::List;
use crate::runner::Credential;

/// What the engine adds to the handler's calls to the named host, which it may then call. The
/// module never sees it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CredentialTable {
    /// A token for `Authorization: Bearer`.
    bearer: Option<Secret>,
    /// `user:password`, for `Authorization: Basic`.
    basic: Option<Secret>,
    /// Other headers, by name.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// Signs each call as Standard Webhooks does, once with each secret.
    #[serde(default)]
    #[schema(value_type = Vec<Secret>)]
    sign: List<Secret>,
}

impl CredentialTable {
    /// The error is advice.
    pub fn read(&self, document: &Document) -> Result<Vec<Credential>, String> {
        let mut credentials = Vec::new();
        match (&self.bearer, &self.basic) {
            (Some(_), Some(_)) => return Err("give a host `bearer` or `basic`, not both".into()),
            (Some(token), None) => credentials.push(Credential::bearer(&token.read(document)?)?),
            (None, Some(pair)) => {
                credentials.push(Credential::basic(&pair.read_or(document, "user:password")?)?);
            }
            (None, None) => {}
        }
        for (name, value) in &self.headers {
            credentials.push(Credential::header(name, &value.read(document)?)?);
        }
        if !self.sign.0.is_empty() {
            let secrets = self.sign.0.iter().map(|secret| secret.read(document));
            credentials.push(Credential::signature(&secrets.collect::<Result<Vec<_>, _>>()?)?);
        }
        if credentials.is_empty() {
            return Err("give the host a `bearer`, `basic`, `headers` or `sign`, or move it to `allow_hosts`".into());
        }
        Ok(credentials)
    }
}
