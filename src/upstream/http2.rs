//! HTTP/2 to an upstream, which hyper speaks on a connection that calls share.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, HOST};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Uri, Version};
use hyper::body::Body;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;

use super::upload::Outgoing;
use crate::config::UpstreamServer;

/// The least that RFC 9113 advises servers to allow.
const STREAMS_A_CONNECTION: usize = 100;

/// Bounds a response's head, and what is buffered of a request.
const BUFFER_BYTES: usize = 128 << 10;

/// The connection's window has room for every stream's, so that one slow caller cannot stall the others.
const STREAM_WINDOW: u32 = 256 << 10;

/// gRPC servers close a connection that pings more often than this.
const PING_EVERY: Duration = Duration::from_mins(6);

/// One use of a connection, which closes by itself once it has none and its streams have ended.
pub struct Connection {
    pub sender: SendRequest<Outgoing>,
    /// Counts the pool and the calls that share the connection.
    users: Arc<()>,
    /// From then on it gets no new request, so that a change in DNS is followed.
    retires_at: Instant,
}

impl Connection {
    pub async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        retires_at: Instant,
    ) -> hyper::Result<Self> {
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .max_header_list_size(BUFFER_BYTES as u32)
            .max_send_buf_size(BUFFER_BYTES)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * STREAMS_A_CONNECTION as u32)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(async { drop(connection.await) });
        Ok(Self { sender, users: Arc::new(()), retires_at })
    }

    pub fn is_usable(&self, now: Instant) -> bool {
        !self.sender.is_closed() && now < self.retires_at
    }

    /// Another use, if there is room for one.
    pub fn share(&self) -> Option<Self> {
        (Arc::strong_count(&self.users) <= STREAMS_A_CONNECTION).then(|| Self {
            sender: self.sender.clone(),
            users: Arc::clone(&self.users),
            retires_at: self.retires_at,
        })
    }
}

/// `None` if HTTP/2 cannot carry the `Host` of the config.
pub fn request_for(head: &Parts, body: Outgoing, server: &UpstreamServer) -> Option<Request<Outgoing>> {
    let mut headers = head.headers.clone();
    match body.size_hint().exact() {
        None => drop(headers.remove(CONTENT_LENGTH)),
        // Some servers answer 411 without it.
        Some(0) if matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        Some(_) => {}
    }
    headers.remove(HOST);
    let uri = Uri::builder().scheme(server.scheme()).authority(server.authority.as_bytes());
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = uri.path_and_query(head.uri.path_and_query()?.clone()).build().ok()?;
    *request.version_mut() = Version::HTTP_2;
    *request.headers_mut() = headers;
    Some(request)
}
