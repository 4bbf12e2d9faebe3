//! Serves HTTP on one accepted connection.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

/// How long a connection may idle, or take to send a request's head.
pub const HEAD_WITHIN: Duration = Duration::from_secs(75);

/// Bounds a request's head, and what is buffered in each direction.
const BUFFER_BYTES: usize = 64 << 10;

#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

const LINGER: Duration = Duration::from_secs(30);
const LINGER_IDLE: Duration = Duration::from_millis(500);

/// Runs until the peer closes, stops reading for `stall`, or `draining` lets the present request finish.
pub async fn serve<S, B>(mut stream: TcpStream, service: S, stall: Duration, draining: CancellationToken)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
    B: Body + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let _ = stream.set_nodelay(true);
    // Behind a large send buffer, a slow but steady reader would look stalled.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    match exchange(&mut stream, service, stall, &draining).await {
        Ok(()) => drop(timeout(LINGER, discard_input(&mut stream)).await),
        Err(error) => tracing::debug!(%error, "a connection ended early"),
    }
}

/// Closing on unread input resets the connection, and a caller who is still uploading would lose the answer.
async fn discard_input(stream: &mut TcpStream) {
    let mut sink = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_IDLE, stream.read(&mut sink)).await {}
}

async fn exchange<S, B>(
    stream: &mut TcpStream,
    service: S,
    stall: Duration,
    draining: &CancellationToken,
) -> hyper::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
    B: Body + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(stall));
    let stream = pin!(stream);
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WITHIN)
        .max_buf_size(BUFFER_BYTES)
        .writev(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        ended = connection.as_mut() => ended,
        () = draining.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    }
}
