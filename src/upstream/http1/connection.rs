//! One connection, which carries one exchange at a time. Nothing happens on it unless it is polled.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http::Method;
use http::response::Parts;
use hyper::body::Frame;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::Fault;
use super::body::Decoder;
use super::head::{self, Framing};
use super::request::{Request, Writer};

/// Reads grow while they are filled, and shrink again when they are not.
const SMALLEST_READ: usize = 8 << 10;
const LARGEST_READ: usize = 128 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

/// Dropping it closes the connection.
pub struct Connection {
    stream: Box<dyn Stream>,
    /// From then on it gets no new request, so that a change in DNS is followed.
    pub retires_at: Instant,
    writer: Writer,
    send_failed: bool,
    /// Empty room for the next read.
    room: BytesMut,
    read_size: usize,
    unparsed: Bytes,
    method: Method,
    decoder: Decoder,
    /// False from the start of a request until a head allows another.
    keeps_alive: bool,
}

impl Connection {
    pub fn new(stream: impl Stream + 'static, retires_at: Instant) -> Box<Self> {
        Box::new(Self {
            stream: Box::new(stream),
            retires_at,
            writer: Writer::default(),
            send_failed: false,
            room: BytesMut::new(),
            read_size: SMALLEST_READ,
            unparsed: Bytes::new(),
            method: Method::GET,
            decoder: Decoder::new(Framing::Length(0)),
            keeps_alive: false,
        })
    }

    /// The request is written while its response is polled for.
    pub fn start(&mut self, request: Request<'_>) {
        (self.method, self.keeps_alive) = (request.head.method.clone(), false);
        self.writer.start(request);
    }

    /// `None` means that bytes have come, such as a 102, but not yet the final head.
    pub fn poll_head(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Parts>, Fault>> {
        if ready!(self.poll_read(context))? == 0 {
            return Poll::Ready(Err(Fault::CutOff));
        }
        Poll::Ready(Ok(head::parse(&mut self.unparsed, &self.method)?.map(|head| {
            (self.decoder, self.keeps_alive) = (Decoder::new(head.framing), head.keeps_alive);
            head.parts
        })))
    }

    pub fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        loop {
            let frame = self.decoder.decode(&mut self.unparsed)?;
            if frame.is_some() || self.decoder.has_ended() {
                return Poll::Ready(frame.map(Ok));
            }
            if ready!(self.poll_read(context))? == 0 {
                self.decoder.close()?;
            }
        }
    }

    /// The bytes of the response's body that are left, if that is known.
    pub fn body_left(&self) -> Option<u64> {
        self.decoder.left()
    }

    /// Whether the rest of the response has been read from the stream.
    pub fn has_whole_body(&self) -> bool {
        self.body_left().is_some_and(|left| left <= self.unparsed.len() as u64)
    }

    pub fn is_sending(&self) -> bool {
        self.writer.is_sending()
    }

    /// Whether the response has ended before its request, whose rest can still be sent.
    pub fn was_answered_early(&self) -> bool {
        self.is_sending() && self.decoder.has_ended() && self.writer.has_the_rest() && !self.send_failed
    }

    /// Whether both messages are complete, with not a byte more, and both sides allow another request.
    pub fn is_reusable(&self) -> bool {
        let is_complete = !self.is_sending() && self.decoder.has_ended() && self.unparsed.is_empty();
        is_complete && self.keeps_alive && !self.writer.asks_to_close()
    }

    /// Whether an idle connection is still open, and has been sent nothing. If not, it must be dropped.
    pub fn is_quiet(&mut self) -> bool {
        // A task that has used up its turn would otherwise be told that there is nothing to read.
        unconstrained(self.stream.read(&mut [0])).now_or_never().is_none()
    }

    /// After a 101: the stream, and what has been read from it past the head.
    pub async fn upgrade(mut self: Box<Self>) -> Result<(Box<dyn Stream>, Bytes), Fault> {
        poll_fn(|context| self.poll_send(context)).await?;
        Ok((self.stream, self.unparsed))
    }

    pub fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        if !self.send_failed {
            self.send_failed = ready!(self.writer.poll_send(context, Pin::new(&mut *self.stream))).is_err();
        }
        Poll::Ready(if self.send_failed { Err(Fault::CutOff) } else { Ok(()) })
    }

    /// Sends what it can, and adds one read to `unparsed`. Returns its length.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Result<usize, Fault>> {
        if self.send_failed {
            return Poll::Ready(Err(Fault::CutOff));
        }
        // An answer that has arrived beats a failed upload, so one read follows the failure.
        let _ = self.poll_send(context);
        if self.room.capacity() < self.read_size / 2 {
            self.room.reserve(self.read_size);
        }
        let room = self.room.capacity();
        let length = match pin!(self.stream.read_buf(&mut self.room)).poll(context) {
            Poll::Pending if !self.send_failed => return Poll::Pending,
            Poll::Ready(Ok(length)) => length,
            _ => return Poll::Ready(Err(Fault::CutOff)),
        };
        if length == room {
            self.read_size = (self.read_size * 2).min(LARGEST_READ);
        } else if length < self.read_size / 8 {
            self.read_size = (self.read_size / 2).max(SMALLEST_READ);
        }
        let read = self.room.split().freeze();
        self.unparsed =
            if self.unparsed.is_empty() { read } else { [&self.unparsed[..], &read].concat().into() };
        Poll::Ready(Ok(length))
    }
}
