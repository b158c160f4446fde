//! A sender's connection. It shares the machine with what it measures, so it speaks just enough HTTP.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::{ClientConfig, RootCertStore};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use crate::http_client;

pub struct Receiver {
    address: SocketAddr,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Wire(Box<dyn Stream>);

impl Receiver {
    pub fn at(url: &Url, root: Option<&Path>) -> anyhow::Result<Self> {
        let advice =
            || format!("cannot find {url}; give a URL like http://127.0.0.1:8080/webhooks/stripe");
        let addresses = url.socket_addrs(|| None).with_context(advice)?;
        let address = addresses.into_iter().min_by_key(SocketAddr::is_ipv6).with_context(advice)?;
        if url.scheme() != "https" {
            return Ok(Self { address, tls: None });
        }
        let (root, mut roots) =
            (root.context("https needs --root-certificate")?, RootCertStore::empty());
        let certificate = CertificateDer::from_pem_file(root)
            .with_context(|| format!("cannot read a PEM certificate from {}", root.display()))?;
        roots.add(certificate)?;
        let config = ClientConfig::builder_with_provider(http_client::crypto().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = url.host_str().with_context(advice)?.to_owned().try_into()?;
        Ok(Self { address, tls: Some((Arc::new(config).into(), name)) })
    }

    pub async fn connect(&self) -> anyhow::Result<Wire> {
        let stream = TcpStream::connect(self.address)
            .await
            .with_context(|| format!("cannot connect to {}", self.address))?;
        stream.set_nodelay(true)?;
        // With a reset, or the closed ones would soon hold every port.
        socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO))?;
        Ok(Wire(match &self.tls {
            Some((tls, name)) => Box::new(tls.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        }))
    }
}

impl Wire {
    /// Sends the request in `buffer`, and reads its answer into it.
    pub async fn exchange(&mut self, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        self.0.write_all(buffer).await?;
        self.0.flush().await?;
        buffer.clear();
        loop {
            ensure!(self.0.read_buf(buffer).await? > 0, "the receiver closed a connection");
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(head) = response.parse(buffer)? else { continue };
            let status = response.code.unwrap_or_default();
            ensure!(status == 200, "a request was answered {status}");
            let length =
                response.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
            let length = length.context("an answer had no Content-Length")?.value;
            if buffer.len() >= head + str::from_utf8(length)?.parse::<usize>()? {
                return Ok(());
            }
        }
    }
}
