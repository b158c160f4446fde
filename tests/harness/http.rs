//! An HTTP client that sends exactly the bytes that it is given.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{PATIENCE, Webhook};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub struct Connection<S = TcpStream>(pub S);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(stream))
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn send(&mut self, webhook: &Webhook) -> io::Result<Response> {
        self.0.write_all(&webhook.bytes())?;
        self.response()
    }

    pub fn response(&mut self) -> io::Result<Response> {
        let (mut received, mut chunk) = (Vec::new(), vec![0; 16 << 10]);
        loop {
            match self.0.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => received.extend_from_slice(&chunk[..length]),
            }
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut parsed = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(head) =
                parsed.parse(&received).map_err(io::Error::other)?
            else {
                continue;
            };
            let headers = parsed
                .headers
                .iter()
                .map(|it| (it.name.to_owned(), String::from_utf8_lossy(it.value).into_owned()));
            let response = Response {
                status: parsed.code.unwrap(),
                headers: headers.collect(),
                body: Vec::new(),
            };
            if received.len()
                >= head
                    + response.header("content-length").map_or(0, |length| length.parse().unwrap())
            {
                return Ok(Response { body: received[head..].to_vec(), ..response });
            }
        }
    }
}
