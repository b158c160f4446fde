//! A plain HTTP server on loopback that stands in for an API or an application.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::free_port;

type Answer = dyn Fn(&Asked) -> Reply + Send + Sync;

pub struct Mock {
    pub address: SocketAddr,
    answer: Arc<Answer>,
    asked: Arc<Mutex<Vec<Asked>>>,
    listening: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

#[derive(Debug, Clone)]
pub struct Asked {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// Names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| &*header.1)
    }
}

pub struct Reply {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}\r\n"));
        self
    }
}

impl Mock {
    /// Each request has a thread, so `answer` may wait.
    pub fn serve(answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        let address = (Ipv4Addr::LOCALHOST, free_port()).into();
        let mut mock =
            Self { address, answer: Arc::new(answer), asked: Arc::default(), listening: None };
        mock.start();
        mock
    }

    /// With no slash at its end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, answered or not.
    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().clone()
    }

    pub fn start(&mut self) {
        let (listener, stopped) = (TcpListener::bind(self.address).unwrap(), Arc::default());
        let (answer, asked) = (self.answer.clone(), self.asked.clone());
        let stop = Arc::<AtomicBool>::clone(&stopped);
        let accept = move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst))
            {
                let (answer, asked) = (answer.clone(), asked.clone());
                std::thread::spawn(move || exchange(&stream, &*answer, &asked));
            }
        };
        self.listening = Some((stopped, std::thread::spawn(accept)));
    }

    /// Refuses connections until it is started again.
    pub fn stop(&mut self) {
        if let Some((stopped, thread)) = self.listening.take() {
            stopped.store(true, Ordering::SeqCst);
            let _ = TcpStream::connect(self.address);
            thread.join().unwrap();
        }
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stop();
    }
}

fn exchange(mut stream: &TcpStream, answer: &Answer, log: &Mutex<Vec<Asked>>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
    let mut asked = Asked {
        method: start.next().unwrap_or_default(),
        target: start.next().unwrap_or_default(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect(),
        body: Vec::new(),
    };
    let length = asked.header("content-length").map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_end(&mut asked.body)?;
    log.lock().push(asked.clone());

    let Reply { status, headers, body } = answer(&asked);
    let (headers, length) = (headers.concat(), body.len());
    let head = format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n"
    );
    stream.write_all(&[head.as_bytes(), &body].concat())
}
