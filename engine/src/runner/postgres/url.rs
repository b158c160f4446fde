//! Connection URLs, read as libpq reads them where sqlx differs.

use std::path::PathBuf;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

/// Those that sqlx acts on. It would log any other with its value, which may be a password.
const KNOWN: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "user",
];

/// The ways to connect, to be tried in order. The error never quotes the URL.
pub fn parse(text: &str) -> Result<Vec<PgConnectOptions>, String> {
    let advice = "write it as postgres://user:password@host:5432/database, with special characters percent-encoded";
    let mut url = Url::parse(text).map_err(|error| format!("{error}; {advice}"))?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(format!("it is not a Postgres URL; {advice}"));
    }
    let pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(pairs.iter().filter(|(key, _)| KNOWN.contains(&&**key)));
    let options = PgConnectOptions::from_url(&url).map_err(|error| format!("{error}; {advice}"))?;
    // PgBouncer refuses it, and Postgres 12 made it needless.
    let mut options = options.extra_float_digits(None).disable_statement_logging();

    let given = |key: &str, variable| {
        let pair = pairs.iter().rfind(|(other, _)| other == key);
        pair.map(|(_, value)| value.clone())
            .or_else(|| std::env::var(variable).ok())
    };
    let root = given("sslrootcert", "PGSSLROOTCERT");
    let mut mode = options.get_ssl_mode();
    if root.as_deref() == Some("system") {
        if given("sslmode", "PGSSLMODE").is_some() && !matches!(mode, PgSslMode::VerifyFull) {
            return Err("`sslrootcert=system` needs `sslmode=verify-full`".to_owned());
        }
        mode = PgSslMode::VerifyFull;
    } else if let Some(root) = root.map(PathBuf::from).or_else(default_root) {
        if matches!(mode, PgSslMode::Require) && root.exists() {
            mode = PgSslMode::VerifyCa;
        }
        options = options.ssl_root_cert(root);
    }

    let modes = match mode {
        _ if options.get_socket().is_some() => vec![PgSslMode::Disable],
        PgSslMode::Allow => vec![PgSslMode::Disable, PgSslMode::Require],
        PgSslMode::Prefer => vec![PgSslMode::Prefer, PgSslMode::Disable],
        mode => vec![mode],
    };
    Ok(modes
        .into_iter()
        .map(|mode| options.clone().ssl_mode(mode))
        .collect())
}

fn default_root() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_never_quoted() {
        for url in [
            "mysql://u:hunter2@h/d",
            "postgres://u:hunter2@h:port/d",
            "u:hunter2",
        ] {
            let error = parse(url).unwrap_err();
            assert!(
                error.contains("postgres://user") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
