//! A handler's `credentials`: what the engine adds to its calls to one host.

use serde::Deserialize;

use super::error::Document;
use super::secret::Secret;
use super::values::List;
use crate::runner::Credential;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CredentialTable {
    bearer: Option<Secret>,
    basic: Option<Secret>,
    #[serde(default)]
    headers: std::collections::BTreeMap<String, Secret>,
    #[serde(default)]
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
