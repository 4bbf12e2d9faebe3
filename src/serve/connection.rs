//! Serves HTTP on one accepted connection.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::activity::Activity;

/// How long a connection may idle, or take to send a request's head.
pub const HEAD_WITHIN: Duration = Duration::from_secs(75);
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);

/// Bounds a request's head, and what is buffered in each direction.
const BUFFER_BYTES: u32 = 64 << 10;
const STREAMS_A_CONNECTION: u32 = 128;

#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

const LINGER: Duration = Duration::from_secs(30);
const LINGER_IDLE: Duration = Duration::from_millis(500);

pub struct Connection {
    pub tls: Option<Arc<ServerConfig>>,
    /// How long the peer may leave a response unread.
    pub stall: Duration,
    /// Lets the present requests finish, and takes no more.
    pub draining: CancellationToken,
}

impl Connection {
    pub async fn serve<S, B>(self, mut stream: TcpStream, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send + 'static>,
        B: Body<Data: Send, Error = axum::Error> + Send + 'static,
    {
        let _ = stream.set_nodelay(true);
        // Behind a large send buffer, a slow but steady reader would look stalled.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
        let ended = if let Some(tls) = &self.tls {
            let accepting = timeout(HANDSHAKE_WITHIN, TlsAcceptor::from(Arc::clone(tls)).accept(&mut stream));
            let Some(Ok(Ok(secured))) = Box::pin(self.draining.run_until_cancelled(accepting)).await else {
                return;
            };
            let is_http2 = secured.get_ref().1.alpn_protocol() == Some(b"h2");
            Box::pin(self.exchange(secured, is_http2, service)).await
        } else {
            let mut start = [0; 4];
            let Some(Ok(Ok(_))) =
                self.draining.run_until_cancelled(timeout(HEAD_WITHIN, stream.peek(&mut start))).await
            else {
                return;
            };
            Box::pin(self.exchange(&mut stream, start == *b"PRI ", service)).await
        };
        match ended {
            Ok(()) => drop(timeout(LINGER, discard_input(&mut stream)).await),
            Err(error) => tracing::debug!(%error, "a connection ended early"),
        }
    }

    async fn exchange<S, B>(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        is_http2: bool,
        service: S,
    ) -> hyper::Result<()>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send + 'static>,
        B: Body<Data: Send, Error = axum::Error> + Send + 'static,
    {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.stall));
        let stream = pin!(stream);
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(HEAD_WITHIN)
                .max_header_list_size(BUFFER_BYTES);
            builder.max_concurrent_streams(STREAMS_A_CONNECTION).max_send_buf_size(BUFFER_BYTES as usize);
            let activity = Activity::default();
            let service = service_fn(|request| {
                let (running, response) = (activity.note_request(), service.call(request));
                let keep_running = move |frame| {
                    let _ = &running;
                    frame
                };
                async { Ok::<_, Infallible>(response.await?.map(|body| body.map_frame(keep_running))) }
            });
            let connection = Box::pin(builder.serve_connection(TokioIo::new(stream), service));
            tokio::select! {
                ended = self.until_drained(connection, |connection| connection.get_mut().as_mut().graceful_shutdown()) => ended,
                () = activity.idle_for(HEAD_WITHIN) => Ok(()),
            }
        } else {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_WITHIN)
                .max_buf_size(BUFFER_BYTES as usize)
                .writev(false);
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            self.until_drained(connection, http1::Connection::graceful_shutdown).await
        }
    }

    async fn until_drained<C: Future>(
        &self,
        connection: C,
        wind_down: impl FnOnce(Pin<&mut C>),
    ) -> C::Output {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            ended = connection.as_mut() => ended,
            () = self.draining.cancelled() => {
                wind_down(connection.as_mut());
                connection.await
            }
        }
    }
}

/// Closing on unread input resets the connection, and a caller who is still uploading would lose the answer.
async fn discard_input(stream: &mut TcpStream) {
    let mut sink = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_IDLE, stream.read(&mut sink)).await {}
}
