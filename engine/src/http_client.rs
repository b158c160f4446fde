//! The one way that Hookmoor makes HTTP clients.

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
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

/// For a URL from the config. The environment's proxy could not reach one on this machine.
pub fn to(url: &Url) -> ClientBuilder {
    match (is_loopback(url), url.scheme()) {
        (true, "http") => local(),
        (true, _) => builder().no_proxy(),
        _ => builder(),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}
