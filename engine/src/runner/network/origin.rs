//! A place that may be called, as the config names it.

use std::fmt;

use serde::Deserialize;
use url::{Host, Url};

use crate::http_client::is_loopback_host;

/// `api.example.com`, `*.example.com`, `api.example.com:8443` or `http://app:3000`.
///
/// With no scheme it means HTTPS, so that a module cannot have credentials sent in the clear. On
/// loopback it means either.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    host: Host,
    subdomains: bool,
    port: Option<u16>,
    plain: bool,
}

impl Origin {
    /// `url` is HTTP or HTTPS, and so has a host.
    pub(super) fn of(url: &Url) -> Self {
        let host = url.host().map_or(Host::Domain(String::new()), |host| host.to_owned());
        Self { host, subdomains: false, port: url.port(), plain: url.scheme() == "http" }
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        let called = Self::of(url);
        let host = match (&self.host, &called.host) {
            (Host::Domain(parent), Host::Domain(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (allowed, called) => allowed == called,
        };
        let port = self.port == url.port() || self.port == url.port_or_known_default();
        host && port && (self.plain == called.plain || is_loopback_host(&self.host))
    }

    pub(super) fn is_pattern(&self) -> bool {
        self.subdomains
    }
}

impl TryFrom<String> for Origin {
    type Error = &'static str;

    /// The error leaves the text out, since a URL can hold a password.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
        let (subdomains, rest) = rest.strip_prefix("*.").map_or((false, rest), |rest| (true, rest));
        let url = Url::parse(&format!("{scheme}://{rest}")).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str() == url.origin().ascii_serialization() + "/"
                && !rest.contains('*')
                && (!subdomains || url.domain().is_some_and(|domain| domain.contains('.')))
        });
        url.map(|url| Self { subdomains, ..Self::of(&url) }).ok_or(
            r#"write a host like "api.example.com", "*.example.com" or "http://app:3000", with no path"#,
        )
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.plain { "http://" } else { "" };
        write!(f, "{scheme}{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(origin: &str, url: &str) -> bool {
        Origin::try_from(origin.to_owned()).unwrap().covers(&url.parse().unwrap())
    }

    #[test]
    fn an_origin_covers_its_own_scheme_host_and_port() {
        for (origin, url) in [
            ("API.example.test", "https://api.example.test:443/v1"),
            ("https://api.example.test/", "https://api.example.test"),
            ("*.example.test", "https://a.b.example.test"),
            ("http://app:3000", "http://app:3000/hook"),
            ("127.0.0.1:9000", "http://127.0.0.1:9000"),
        ] {
            assert!(covers(origin, url), "{origin} {url}");
        }
        for (origin, url) in [
            ("api.example.test", "http://api.example.test"),
            ("api.example.test", "https://api.example.test:8443"),
            ("api.example.test", "https://api.example.test@other.test"),
            ("api.example.test", "https://api.example.test.other.test"),
            ("*.example.test", "https://example.test"),
            ("*.example.test", "https://notexample.test"),
            ("127.0.0.1", "http://127.0.0.1:8081"),
        ] {
            assert!(!covers(origin, url), "{origin} {url}");
        }
    }

    #[test]
    fn the_advice_for_a_refused_call_would_allow_it() {
        for url in
            ["http://app:3000/a", "https://a.test/?b", "http://[::1]:80", "http://localhost:443"]
        {
            assert!(covers(&Origin::of(&url.parse().unwrap()).to_string(), url), "{url}");
        }
    }

    #[test]
    fn what_is_more_or_less_than_a_host_is_refused() {
        for text in ["", "*", "*.com", "a.*.test", "a.test/v1", "user:pass@a.test", "ftp://a.test"]
        {
            assert!(Origin::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
