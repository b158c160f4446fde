//! The listening sockets.

use std::net::{SocketAddr, TcpListener};

use anyhow::Context;
use listenfd::ListenFd;
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 4_096;

/// The socket that a service manager has passed in, or else a new one.
pub fn listen(
    inherited: &mut ListenFd,
    index: usize,
    address: SocketAddr,
    key: &str,
) -> anyhow::Result<TcpListener> {
    if let Some(listener) =
        inherited.take_tcp_listener(index).context("an inherited socket is not a TCP listener")?
    {
        return Ok(listener);
    }
    let bind = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG).map(|()| socket.into())
    };
    bind().with_context(|| format!("cannot listen on {address}; free it, or change `{key}`"))
}

/// The usual soft limit of 1,024 is fewer connections than one burst brings.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
