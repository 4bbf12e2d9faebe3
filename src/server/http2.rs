//! HTTP/2 on one connection.

use std::convert::Infallible;
use std::pin::pin;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, Request};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::sleep;

use super::activity::Activity;
use super::connection::{BUFFER_BYTES, Connection, GRACE, ResponseFuture};
use super::head;
use crate::proxy::Reply;

const STREAMS_A_CONNECTION: u32 = 128;

/// A call that waits before its body is read keeps its stream's window full. The connection has room for several,
/// so that they do not stop the upload that they wait for.
const STREAM_WINDOW: u32 = 512 << 10;
const CONNECTION_WINDOW: u32 = 16 * STREAM_WINDOW;

/// Past this, hyper rejects a head with an empty body. It is above our limit so that [`head::refusal`] can explain.
const LARGEST_DECODED_HEAD: u32 = 2 * head::LARGEST as u32;

pub async fn serve<F: ResponseFuture>(
    connection: &Connection,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle: impl Fn(Request<Incoming>) -> F,
) -> hyper::Result<()> {
    let activity = &Activity::new(connection.stall);
    let service = service_fn(move |request: Request<Incoming>| {
        let is_head = request.method() == Method::HEAD;
        let (exchange, responding) = (activity.begin(), handle(request));
        async move {
            let mut response = responding.await?;
            // hyper leaves the body out only on HTTP/1.1.
            if is_head && !response.body().is_end_stream() {
                if let Some(length) = response.body().size_hint().exact() {
                    response.headers_mut().insert(CONTENT_LENGTH, length.into());
                }
                *response.body_mut() = Reply::Whole(Bytes::new());
            }
            Ok::<_, Infallible>(response.map(|body| exchange.watch(body)))
        }
    });
    let mut serving = pin!(
        Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(connection.idle)
            .max_header_list_size(LARGEST_DECODED_HEAD)
            .max_concurrent_streams(STREAMS_A_CONNECTION)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );

    // hyper cannot reset one stream, so a stalled one ends its connection, once the others have finished.
    let idle_or_stalled = async {
        while !activity.is_idle_for(connection.idle) && !activity.has_stalled() {
            sleep(connection.idle.min(connection.stall) / 4).await;
        }
    };
    tokio::select! {
        biased;
        ended = serving.as_mut() => return ended,
        () = connection.draining.cancelled() => {}
        () = idle_or_stalled => {}
    }
    serving.as_mut().graceful_shutdown();
    // hyper would wait forever for a peer that never acknowledges the shutdown.
    loop {
        tokio::select! {
            biased;
            ended = serving.as_mut() => return ended,
            () = sleep(GRACE) => if !activity.has_active_exchange() {
                return Ok(());
            },
        }
    }
}
