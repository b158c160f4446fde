//! Connection URLs, read as libpq reads them where sqlx differs.

use std::path::PathBuf;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::tunnel::Tunnel;

/// Those that sqlx acts on. It would log any other with its value, which may be a password.
const KNOWN: &[&str] = &[
    "dbname", "host", "hostaddr", "options", "password", "port", "sslcert", "sslkey", "sslmode",
    "user",
];

const ADVICE: &str = "write it as postgres://user:password@host:5432/database, with special characters percent-encoded";

#[derive(Debug)]
pub struct Route {
    pub options: PgConnectOptions,
    /// To be tried in order.
    pub modes: Vec<PgSslMode>,
    pub tunnel: Option<Tunnel>,
}

/// The error never quotes the URL.
pub fn parse(text: &str) -> Result<Route, String> {
    let mut url = Url::parse(text).map_err(|error| format!("{error}; {ADVICE}"))?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(format!("it is not a Postgres URL; {ADVICE}"));
    }
    let pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(pairs.iter().filter(|(key, _)| KNOWN.contains(&&**key)));
    let options = PgConnectOptions::from_url(&url).map_err(|error| format!("{error}; {ADVICE}"))?;
    // PgBouncer refuses it, and Postgres 12 made it needless.
    let options = options.extra_float_digits(None).disable_statement_logging();

    let given = |key: &str| {
        let pair = pairs.iter().rfind(|(other, _)| other == key).map(|(_, value)| value.clone());
        pair.or_else(|| std::env::var(format!("PG{}", key.to_uppercase())).ok())
    };
    let root = given("sslrootcert").map(PathBuf::from).or_else(default_root);
    let system = root.as_ref().is_some_and(|root| root == "system");
    let tunnel = |root, check_name| {
        let identity = given("sslcert").map(PathBuf::from).zip(given("sslkey").map(PathBuf::from));
        (
            vec![PgSslMode::Disable],
            Some(Tunnel { root, check_name, identity, address: given("hostaddr") }),
        )
    };
    let (modes, tunnel) = match (options.get_ssl_mode(), root) {
        _ if options.get_socket().is_some() || options.get_host().starts_with('/') => {
            (vec![PgSslMode::Disable], None)
        }
        (mode, _)
            if system && (matches!(mode, PgSslMode::VerifyFull) || given("sslmode").is_none()) =>
        {
            (vec![PgSslMode::VerifyFull], None)
        }
        _ if system => return Err("`sslrootcert=system` needs `sslmode=verify-full`".to_owned()),
        (PgSslMode::VerifyFull, Some(root)) => tunnel(root, true),
        (PgSslMode::VerifyCa, Some(root)) => tunnel(root, false),
        (PgSslMode::Require, Some(root)) if root.exists() => tunnel(root, false),
        (PgSslMode::VerifyCa, None) => {
            return Err("`sslmode=verify-ca` needs `sslrootcert`; or use `verify-full`".to_owned());
        }
        (PgSslMode::Allow, _) => (vec![PgSslMode::Disable, PgSslMode::Require], None),
        (PgSslMode::Prefer, _) => (vec![PgSslMode::Prefer, PgSslMode::Disable], None),
        (mode, _) => (vec![mode], None),
    };
    Ok(Route { options, modes, tunnel })
}

fn default_root() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_never_quoted() {
        for url in ["mysql://u:hunter2@h/d", "postgres://u:hunter2@h:port/d", "u:hunter2"] {
            let error = parse(url).unwrap_err();
            assert!(error.contains("postgres://user") && !error.contains("hunter2"), "{error}");
        }
    }
}
