//! A server for tests, which plays back given bytes.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::{Connection, Request};
use crate::upstream::upload::Outgoing;

#[derive(Clone)]
pub struct Script(pub Arc<Mutex<State>>);

pub struct State {
    /// One for each read, once a request has begun. An empty one is the close.
    pub pieces: VecDeque<Bytes>,
    pub received: Vec<u8>,
    /// It takes no more than this in all.
    pub room: usize,
    reader: Option<Waker>,
}

impl Script {
    pub fn new<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let pieces = pieces.into_iter().map(Bytes::copy_from_slice).collect();
        Self(Arc::new(Mutex::new(State { pieces, received: Vec::new(), room: usize::MAX, reader: None })))
    }

    /// A connection on which this request has been started.
    pub fn ask(&self, request: http::request::Builder, body: &[u8]) -> Box<Connection> {
        let mut connection = Connection::new(self.clone(), Instant::now());
        connection.start(Request {
            added_headers: &[],
            head: &request.body(()).unwrap().into_parts().0,
            host: &HeaderValue::from_static("api"),
            trace: &HeaderMap::new(),
            body: Outgoing::Whole(Bytes::copy_from_slice(body)),
        });
        connection
    }
}

impl AsyncRead for Script {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let State { pieces, received, reader, .. } = &mut *self.0.lock();
        let Some(piece) = pieces.front_mut().filter(|_| !received.is_empty()) else {
            *reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        let length = piece.len().min(buffer.remaining());
        buffer.put_slice(&piece[..length]);
        piece.advance(length);
        pieces.pop_front_if(|piece| piece.is_empty() && length > 0);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Script {
    /// Takes a few bytes at a time, so that every write is a partial one.
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = self.0.lock();
        let length = bytes.len().min(state.room - state.received.len()).min(13);
        state.received.extend_from_slice(&bytes[..length]);
        state.reader.take().into_iter().for_each(Waker::wake);
        if length == 0 { Poll::Pending } else { Poll::Ready(Ok(length)) }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
