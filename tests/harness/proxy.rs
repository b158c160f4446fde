//! A TCP proxy in front of Postgres that can go silent, or cut a connection around its COMMIT.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    /// Postgres never hears the COMMIT.
    Before,
    /// Postgres hears it, and the connection is gone before it can answer.
    During,
    /// Postgres has committed, and its answer is lost.
    After,
}

#[derive(Default)]
struct Controls {
    silent: AtomicBool,
    /// Connections from an earlier era stay silent for good, as after a failover.
    era: AtomicU64,
    cut: Mutex<Option<Cut>>,
    cuts: AtomicU64,
    closed: AtomicBool,
    /// Sockets that must stay open, since silence never says goodbye.
    abandoned: Mutex<Vec<TcpStream>>,
}

pub struct Proxy {
    pub port: u16,
    controls: Arc<Controls>,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), controls: Arc::default() };
        let controls = proxy.controls.clone();
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !controls.closed.load(SeqCst))
            {
                let Ok(server) = TcpStream::connect(target) else {
                    continue;
                };
                let era =
                    if controls.silent.load(SeqCst) { u64::MAX } else { controls.era.load(SeqCst) };
                let link = Arc::new(Link {
                    client,
                    server,
                    era,
                    lose_answer: AtomicBool::new(false),
                    controls: controls.clone(),
                });
                let other = link.clone();
                thread::spawn(move || link.pump(true));
                thread::spawn(move || other.pump(false));
            }
        });
        proxy
    }

    pub fn set_silent(&self, silent: bool) {
        self.controls.era.fetch_add(1, SeqCst);
        self.controls.silent.store(silent, SeqCst);
    }

    pub fn cut_next_commit(&self, cut: Cut) {
        *self.controls.cut.lock() = Some(cut);
    }

    pub fn cuts(&self) -> u64 {
        self.controls.cuts.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.controls.closed.store(true, SeqCst);
        self.controls.abandoned.lock().clear();
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    era: u64,
    lose_answer: AtomicBool,
    controls: Arc<Controls>,
}

impl Link {
    fn pump(&self, upstream: bool) {
        let (mut from, mut to) =
            if upstream { (&self.client, &self.server) } else { (&self.server, &self.client) };
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            if self.is_silent() {
                continue;
            }
            let cut = (upstream && bytes.ends_with(b"(); COMMIT\0"))
                .then(|| self.controls.cut.lock().take())
                .flatten();
            if cut.is_some() {
                self.controls.cuts.fetch_add(1, SeqCst);
                self.lose_answer.store(true, SeqCst);
            }
            let lost = cut == Some(Cut::Before) || !upstream && self.lose_answer.load(SeqCst);
            if lost || to.write_all(bytes).is_err() || cut == Some(Cut::During) {
                break;
            }
        }
        if self.is_silent() {
            return self.controls.abandoned.lock().extend(to.try_clone());
        }
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }

    fn is_silent(&self) -> bool {
        self.era != self.controls.era.load(SeqCst)
    }
}
