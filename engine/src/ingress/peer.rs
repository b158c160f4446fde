//! Who a request is from.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

/// Follows `X-Forwarded-For` back from the socket's peer for as long as each hop is a trusted proxy.
/// Anything further left was written by the sender. `None` if a proxy gave no readable address.
pub fn client<'a>(
    peer: IpAddr,
    forwarded_for: impl DoubleEndedIterator<Item = &'a [u8]>,
    proxies: &[IpNet],
) -> Option<IpAddr> {
    let mut client = peer.to_canonical();
    let mut hops = forwarded_for.flat_map(|header| header.split(|&byte| byte == b',')).rev();
    while is_among(client, proxies) {
        let Some(hop) = hops.next() else { break };
        let hop = str::from_utf8(hop).ok()?.trim();
        let bare = hop.trim_matches(['[', ']']).parse().ok();
        let address = bare.or_else(|| hop.parse().ok().map(|socket: SocketAddr| socket.ip()));
        client = address.as_ref().map(IpAddr::to_canonical)?;
    }
    Some(client)
}

pub fn is_among(address: IpAddr, networks: &[IpNet]) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client_of(peer: &str, headers: &[&str]) -> Option<String> {
        let headers = headers.iter().map(|header| header.as_bytes());
        client(peer.parse().unwrap(), headers, &["10.0.0.0/8".parse().unwrap()])
            .map(|client| client.to_string())
    }

    #[test]
    fn only_trusted_proxies_are_believed() {
        assert_eq!(client_of("192.0.2.1", &["198.51.100.7"]).unwrap(), "192.0.2.1");
        assert_eq!(
            client_of("::ffff:10.0.0.1", &["198.51.100.7, 192.0.2.1:4711", "10.0.0.2"]).unwrap(),
            "192.0.2.1"
        );
        assert_eq!(client_of("10.0.0.1", &[]).unwrap(), "10.0.0.1");
        assert_eq!(client_of("10.0.0.1", &["198.51.100.7, unknown"]), None);
    }
}
