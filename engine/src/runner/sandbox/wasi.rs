//! WASI with no files, environment or sockets. Printed text goes to the log, and HTTP through [`Calls`].

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tokio::io::AsyncWrite;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
};

use super::output::{Output, Stream};
use crate::runner::network::Calls;

const MOST_RESOURCES: usize = 1_000;
/// Of one write to a stream. wasmtime's own would let those resources hold a gigabyte.
const WRITE_BYTES: usize = 64 << 10;
const MOST_RANDOM_BYTES: u64 = 1 << 20;

pub struct Wasi {
    context: WasiCtx,
    http: WasiHttpCtx,
    pub caller: Caller,
    table: ResourceTable,
}

impl Wasi {
    pub fn new(output: &Output) -> Self {
        let context = WasiCtx::builder()
            .stdout(Printer(output.clone(), Stream::Out))
            .stderr(Printer(output.clone(), Stream::Error))
            .allow_tcp(false)
            .allow_udp(false)
            .max_random_size(MOST_RANDOM_BYTES)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_RESOURCES);
        Self { context, http: WasiHttpCtx::new(), caller: Caller(None), table }
    }

    pub fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.table }
    }

    pub fn http_view(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, hooks: &mut self.caller, table: &mut self.table }
    }
}

/// None outside `handle`.
pub struct Caller(pub Option<Calls>);

type Progress = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Caller {
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        WRITE_BYTES
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Progress,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Progress), Error>> + Send> {
        let calls = self.0.clone();
        Box::new(async {
            let response = calls.ok_or(Error::HttpRequestDenied)?.send(request).await?;
            let whole = |body| Full::new(body).map_err(|never| match never {}).boxed_unsync();
            Ok((response.map(whole), Box::new(async { Ok(()) }) as Progress))
        })
    }
}

#[derive(Clone)]
struct Printer(Output, Stream);

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.print(self.1, &bytes).map_err(StreamError::Trap)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }
}

impl AsyncWrite for Printer {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.print(self.1, bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
