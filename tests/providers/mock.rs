//! Stands in for every provider's HTTPS host, as a proxy that answers each tunnel itself.
//!
//! An engine that is pointed at it looks up no name and opens no socket beyond loopback.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use super::support::crypto;
use crate::harness::*;

pub struct Hosts(Arc<Mutex<State>>);

struct State {
    authority: Authority,
    down: bool,
    pages: HashMap<String, String>,
    fetched: Vec<String>,
}

impl Hosts {
    pub fn serve(project: &mut Project) -> Self {
        let (listener, authority) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Authority::new());
        project.write("roots.pem", authority.pem());
        project.env.extend([
            ("HTTPS_PROXY".into(), format!("http://{}", listener.local_addr().unwrap())),
            ("NO_PROXY".into(), String::new()),
            ("SSL_CERT_FILE".into(), project.path("roots.pem").display().to_string()),
        ]);
        let state = State { authority, down: false, pages: HashMap::new(), fetched: Vec::new() };
        let hosts = Self(Arc::new(Mutex::new(state)));
        let state = hosts.0.clone();
        std::thread::spawn(move || {
            for tunnel in listener.incoming().flatten() {
                // The engine hangs up on what it does not like.
                let _ = state.lock().answer(tunnel);
            }
        });
        hosts
    }

    pub fn page(&self, url: &str, body: &str) {
        self.answer_with(url, "200 OK", body);
    }

    pub fn redirect(&self, url: &str, to: &str) {
        self.answer_with(url, &format!("302 Found\r\nlocation: {to}"), "");
    }

    fn answer_with(&self, url: &str, head: &str, body: &str) {
        self.0.lock().pages.insert(url.into(), response(head, body));
    }

    pub fn set_down(&self, down: bool) {
        self.0.lock().down = down;
    }

    /// From now on, the hosts show certificates that the engine has no reason to trust.
    pub fn change_authority(&self) {
        self.0.lock().authority = Authority::new();
    }

    pub fn fetched(&self) -> Vec<String> {
        self.0.lock().fetched.clone()
    }
}

impl State {
    fn answer(&mut self, mut tunnel: TcpStream) -> io::Result<()> {
        let target = read_target(&mut tunnel)?;
        if self.down {
            return Ok(());
        }
        tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let host = target.trim_end_matches(":443");
        let (certificate, key) = self.authority.issue(host);
        let config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()],
                PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
            );
        let connection = ServerConnection::new(config.unwrap().into()).unwrap();
        let mut stream = StreamOwned::new(connection, tunnel);
        let url = format!("https://{host}{}", read_target(&mut stream)?);
        let page = self.pages.get(&url).cloned().unwrap_or_else(|| response("404 Not Found", ""));
        self.fetched.push(url);
        stream.write_all(page.as_bytes())?;
        stream.flush()
    }
}

fn response(head: &str, body: &str) -> String {
    format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Reads a request's head, and gives the word after its method.
fn read_target(stream: impl Read) -> io::Result<String> {
    let mut head = String::new();
    let mut stream = BufReader::new(stream);
    while stream.read_line(&mut head)? > "\r\n".len() {}
    head.split(' ').nth(1).map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
}
