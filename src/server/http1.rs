//! HTTP/1.1 on one connection.
//!
//! hyper uses one timeout for both an idle connection and a slow request head, and rejects a bad head with an empty
//! body. [`GuardedStream`] wraps the socket to time heads separately and to let a problem be sent instead.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::connection::{BUFFER_BYTES, Connection, ResponseFuture};
use super::head;

pub async fn serve<F: ResponseFuture>(
    connection: &Connection,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle: impl Fn(Request<Incoming>) -> F + Unpin,
) -> hyper::Result<()> {
    let state = Arc::new(ConnectionState::default());
    let mut guarded = GuardedStream {
        stream,
        state: Arc::clone(&state),
        head_timer: None,
        head_timed_out: false,
        discarded_reply: false,
    };
    let tunnel = Mutex::new(None);
    let (ended, unread) = {
        let (state, tunnel) = (&state, &tunnel);
        let service = service_fn(move |request| {
            let (in_flight, responding) = (state.begin(), handle(request));
            // Ties the guard to the body, so that it drops when the body does. Unlike `map_frame`, `map_err` keeps
            // the body's size hint.
            let keep_in_flight = move |error: axum::Error| {
                let _ = &in_flight;
                error
            };
            async {
                let mut response = responding.await?;
                if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                    *tunnel.lock() = response.body_mut().take_tunnel();
                }
                // The rest of the body is not read, so the caller must not send another request here.
                if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response.map(|body| body.map_err(keep_in_flight)))
            }
        });
        let mut serving = Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(connection.idle)
            .max_header_size(head::LARGEST)
            .max_buf_size(BUFFER_BYTES)
            .writev(false)
            .serve_connection(TokioIo::new(&mut guarded), service);
        // In a set, it is polled only when it has been woken. Each poll of its own takes two locks.
        let mut draining = FuturesUnordered::from_iter([connection.draining.cancelled()]);
        let ended = tokio::select! {
            biased;
            ended = &mut serving => ended,
            _ = draining.next() => {
                // Close at once, since hyper's graceful shutdown would wait for an unfinished first head.
                if state.is_between_requests() && tunnel.lock().is_none() {
                    return Ok(());
                }
                Pin::new(&mut serving).graceful_shutdown();
                (&mut serving).await
            }
        };
        (ended, serving.into_parts().read_buf)
    };
    if let (Ok(()), Some(tunnel)) = (&ended, tunnel.into_inner()) {
        Box::pin(tunnel.run(guarded.stream, unread, &connection.draining)).await;
        return Ok(());
    }
    let problem = match &ended {
        Err(error) if guarded.discarded_reply && error.is_parse_too_large() => head::too_large(),
        Err(error) if guarded.discarded_reply && error.is_parse() => head::malformed(),
        Err(error) if error.is_timeout() && state.head_begun.load(Relaxed) => head::too_slow(),
        _ if guarded.head_timed_out => head::too_slow(),
        _ => return ended,
    };
    let _ = guarded.stream.write_all(&last_response(&connection.app.refuse(problem))).await;
    Ok(())
}

fn last_response(response: &Response<Bytes>) -> Vec<u8> {
    let (status, length) = (response.status(), response.body().len());
    let mut bytes =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n").into_bytes();
    for (name, value) in response.headers() {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    [&bytes[..], b"\r\n", &response.body()[..]].concat()
}

/// Tracks whether the connection is idle, reading a head or handling a request.
#[derive(Default)]
struct ConnectionState {
    head_begun: AtomicBool,
    /// Requests whose response hyper has not yet taken whole.
    running: AtomicU32,
    /// The end of a response may still be in hyper's buffer.
    unflushed: AtomicBool,
}

struct InFlight(Arc<ConnectionState>);

impl ConnectionState {
    fn begin(self: &Arc<Self>) -> InFlight {
        self.head_begun.store(false, Relaxed);
        self.running.fetch_add(1, Relaxed);
        InFlight(Arc::clone(self))
    }

    fn is_between_requests(&self) -> bool {
        self.running.load(Relaxed) == 0 && !self.unflushed.load(Relaxed)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.unflushed.store(true, Relaxed);
        self.0.running.fetch_sub(1, Relaxed);
    }
}

struct GuardedStream<S> {
    stream: S,
    state: Arc<ConnectionState>,
    /// Set only once a head has kept us waiting, so that an ordinary request needs no timer.
    head_timer: Option<Pin<Box<Sleep>>>,
    head_timed_out: bool,
    /// hyper's reply to a bad head was not sent, so a problem can be sent in its place.
    discarded_reply: bool,
}

impl<S: AsyncRead + Unpin> AsyncRead for GuardedStream<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (guarded, before) = (self.get_mut(), buffer.filled().len());
        let polled = Pin::new(&mut guarded.stream).poll_read(context, buffer);
        if !guarded.state.is_between_requests() {
            return polled;
        }
        if !guarded.state.head_begun.load(Relaxed) {
            guarded.head_timer = None;
            // Some clients send an empty line after a body.
            let has_begun = buffer.filled().iter().skip(before).any(|byte| !b"\r\n".contains(byte));
            guarded.state.head_begun.store(has_begun, Relaxed);
        } else if polled.is_pending() {
            ready!(
                guarded
                    .head_timer
                    .get_or_insert_with(|| Box::pin(sleep(head::WITHIN)))
                    .as_mut()
                    .poll(context)
            );
            guarded.head_timed_out = true;
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for GuardedStream<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let guarded = self.get_mut();
        // With no request in flight, hyper can only be writing its own bodiless reply to a bad head.
        if guarded.state.is_between_requests() {
            guarded.discarded_reply = true;
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut guarded.stream).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let guarded = self.get_mut();
        ready!(Pin::new(&mut guarded.stream).poll_flush(context))?;
        guarded.state.unflushed.store(false, Relaxed);
        Poll::Ready(Ok(()))
    }

    /// Does nothing, since a problem may still have to be written. The stream's owner shuts it down.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
