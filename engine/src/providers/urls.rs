//! The URL that a sender called and signed, which a proxy hides from us.
//!
//! URLs stay text throughout, since parsing and printing one would change the signed bytes.
//! Forwarding headers are never read.

use super::{Request, SetupError};

pub(super) fn check(public_url: &str) -> Result<(), SetupError> {
    match url::Url::parse(public_url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && public_url.contains("://") => Ok(()),
        _ => Err(SetupError::BadSetting {
            setting: "public_url",
            example: "\"https://hooks.example.com/webhooks/NAME\"",
        }),
    }
}

/// Splits a URL into its scheme, its host and port, and the rest.
fn split(url: &str) -> (&str, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
    (scheme, host, rest)
}

/// The URLs that the sender may have signed, the likeliest first. There is at least one.
pub(super) fn candidates(public_url: Option<&str>, request: &Request<'_>) -> Vec<String> {
    let base = public_url.or_else(|| request.header("host")).unwrap_or_default();
    let (scheme, host, rest) = split(base.split('#').next().unwrap_or(base));
    let (path, own_query) = rest.split_once('?').unwrap_or((rest, ""));
    let query = if request.query.is_empty() { own_query } else { request.query };
    let mark = if query.is_empty() { "" } else { "?" };
    let url = |path| [scheme, "://", host, path, mark, query].concat();
    match path {
        _ if public_url.is_none() => vec![url(request.path)],
        // A bare origin is either the base of our own path or the whole address.
        "" | "/" => vec![url(request.path), url(path)],
        _ => vec![url(path)],
    }
}

/// The same URL without its port, or with the default one if it has none.
pub(super) fn with_other_port(url: &str) -> String {
    let (scheme, host, rest) = split(url);
    match host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((name, _)) => format!("{scheme}://{name}{rest}"),
        None if scheme == "http" => format!("{scheme}://{host}:80{rest}"),
        None => format!("{scheme}://{host}:443{rest}"),
    }
}

/// The usual mistakes in a `public_url`, tried only to explain a refusal.
pub(super) fn near_misses(url: &str, request: &Request<'_>) -> [String; 3] {
    let (scheme, host, _) = split(url);
    let base = without_query(url);
    let query = &url[base.len()..];
    let other_scheme = if scheme == "http" { "https" } else { "http" };
    [
        match base.strip_suffix('/') {
            Some(trimmed) => format!("{trimmed}{query}"),
            None => format!("{base}/{query}"),
        },
        format!("{other_scheme}{}", &url[scheme.len()..]),
        format!("{scheme}://{}{}{query}", request.header("host").unwrap_or(host), request.path),
    ]
}

/// A query can hold a token, so messages leave it out.
pub(super) fn without_query(url: &str) -> &str {
    url.split('?').next().unwrap_or(url)
}

/// Decodes the escapes of `characters`, and no others.
pub(super) fn unescape(url: &str, characters: &str) -> String {
    let mut pieces = url.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code = piece.get(..2).and_then(|code| u8::from_str_radix(code, 16).ok());
        let (character, rest) = match code.map(char::from) {
            Some(character) if characters.contains(character) => (character, &piece[2..]),
            _ => ('%', piece),
        };
        plain.push(character);
        plain.push_str(rest);
    }
    plain
}
