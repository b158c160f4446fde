//! The one way that Hookmoor makes HTTP clients.

use anyhow::ensure;
use bytesize::ByteSize;
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Response};
use url::{Host, Url};

/// The same for every use of TLS.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds with nothing more than a C compiler"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// It follows no redirect, so a request goes to the host that was checked and no other.
pub fn builder() -> ClientBuilder {
    // An error means that it is installed already.
    let _ = crypto().install_default();
    reqwest::Client::builder()
        .redirect(Policy::none())
        .user_agent(concat!("hookmoor/", env!("CARGO_PKG_VERSION")))
}

/// For talking to Hookmoor itself over plain HTTP: no proxy, and no time spent loading roots.
pub fn local() -> ClientBuilder {
    builder().no_proxy().tls_certs_only([])
}

/// For a URL that the config names or allows. The environment's proxy could not reach one on this machine.
pub fn to(url: &Url) -> ClientBuilder {
    match (is_loopback(url), url.scheme()) {
        (true, "http") => local(),
        (true, _) => builder().no_proxy(),
        _ => builder(),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| is_loopback_host(&host))
}

pub fn is_loopback_host(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

/// A provider's answer, unless it is too large. The errors leave out the URL, which may hold a token.
pub async fn read_body(response: &mut Response, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        let most = ByteSize(most_bytes as u64);
        ensure!(body.len() <= most_bytes, "the provider's answer is over {most}");
    }
    Ok(body)
}
