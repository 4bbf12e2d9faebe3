//! One accepted connection, from its first byte to its close.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::Either;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use paystile_engine::{Code, Problem};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{head, http1, http2};
use crate::app::App;
use crate::proxy::Reply;

/// What is buffered in each direction.
pub const BUFFER_BYTES: usize = 64 << 10;
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

/// How long a closing connection waits for the peer once everything has been sent.
pub const GRACE: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(30);
const LINGER_IDLE: Duration = Duration::from_millis(500);
const REJECT_WITHIN: Duration = Duration::from_secs(2);

const HTTP2_START: &[u8; 4] = b"PRI ";

pub trait ResponseFuture: Future<Output = Result<Response<Reply>, Infallible>> + Send + 'static {}

impl<F: Future<Output = Result<Response<Reply>, Infallible>> + Send + 'static> ResponseFuture for F {}

pub struct Connection {
    pub app: Arc<App>,
    pub tls: Option<Arc<ServerConfig>>,
    /// How long it stays open with no request.
    pub idle: Duration,
    /// How long the peer may leave a response unread.
    pub stall: Duration,
    /// Lets the present requests finish, and takes no more.
    pub draining: CancellationToken,
}

impl Connection {
    pub async fn serve<F: ResponseFuture>(
        &self,
        mut stream: TcpStream,
        handle: impl Fn(Request<Incoming>) -> F + Unpin,
    ) {
        let _ = stream.set_nodelay(true);
        // Behind a large send buffer, a slow but steady reader would look stalled.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
        let ended = if let Some(tls) = &self.tls {
            let accepting = timeout(head::WITHIN, TlsAcceptor::from(Arc::clone(tls)).accept(&mut stream));
            let Some(Ok(Ok(secured))) = Box::pin(self.draining.run_until_cancelled(accepting)).await else {
                return;
            };
            let is_http2 = secured.get_ref().1.alpn_protocol() == Some(b"h2");
            Box::pin(self.exchange(secured, is_http2, handle)).await
        } else {
            let reading = self.draining.run_until_cancelled(self.read_start(&mut stream));
            let Some(Ok(start)) = reading.await else { return };
            let (reader, writer) = stream.split();
            let whole = tokio::io::join(start.as_slice().chain(reader), writer);
            Box::pin(self.exchange(whole, start == HTTP2_START, handle)).await
        };
        match ended {
            Ok(()) => self.linger(&mut stream).await,
            Err(error) => tracing::debug!(%error, "a connection ended early"),
        }
    }

    /// For a connection past the limit: its first request gets a 503, in its own protocol.
    pub async fn reject(mut self, stream: TcpStream) {
        self.draining = CancellationToken::new();
        let refuse = |_| {
            self.draining.cancel();
            let detail = "The gateway is at its limit of connections. Try again shortly.";
            let problem = Problem::new(Code::TooManyConnections, detail)
                .with_header(CONNECTION, HeaderValue::from_static("close"));
            ready(Ok(self.app.refuse(problem).map(Reply::Whole)))
        };
        drop(timeout(REJECT_WITHIN, self.serve(stream, refuse)).await);
    }

    /// Enough bytes to tell the versions of HTTP apart, in however many packets they come.
    async fn read_start(&self, stream: &mut TcpStream) -> io::Result<Vec<u8>> {
        let (mut start, mut length) = ([0; HTTP2_START.len()], 0);
        while length < start.len() && HTTP2_START.starts_with(&start[..length]) {
            let max_wait = if length == 0 { self.idle } else { head::WITHIN };
            match timeout(max_wait, stream.read(&mut start[length..])).await?? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => length += read,
            }
        }
        Ok(start[..length].to_vec())
    }

    async fn exchange<F: ResponseFuture>(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        is_http2: bool,
        handle: impl Fn(Request<Incoming>) -> F + Unpin,
    ) -> hyper::Result<()> {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.stall));
        let mut stream = pin!(stream);
        let handle = move |request: Request<Incoming>| match head::refusal(&request) {
            None => Either::Left(handle(request)),
            // Boxed, or every request's future would have room for a response.
            Some(problem) => Either::Right(Box::pin(ready(Ok(self.app.refuse(problem).map(Reply::Whole))))),
        };
        if is_http2 {
            Box::pin(http2::serve(self, &mut stream, handle)).await?;
        } else {
            http1::serve(self, &mut stream, handle).await?;
        }
        let _ = stream.shutdown().await;
        Ok(())
    }

    /// Discards remaining input before closing. Closing with unread input sends a TCP reset, and a caller who is
    /// still uploading would lose the response.
    async fn linger(&self, stream: &mut TcpStream) {
        let mut sink = vec![0; 16 << 10];
        let discard = async { while let Ok(Ok(1..)) = timeout(LINGER_IDLE, stream.read(&mut sink)).await {} };
        let drained = async {
            self.draining.cancelled().await;
            sleep(GRACE).await;
        };
        tokio::select! {
            _ = timeout(LINGER, discard) => {}
            () = drained => {}
        }
    }
}
