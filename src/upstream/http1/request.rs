//! Writes a request, and frames its body.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use hyper::body::Body;
use tokio::io::AsyncWrite;

use super::Fault;
use crate::header_list;
use crate::upstream::upload::Outgoing;

/// No more of a body is taken while this much waits to be written.
const FULL: usize = 64 << 10;
/// A larger buffer is not kept for the next request.
const KEPT: usize = 16 << 10;

pub struct Request<'a> {
    pub head: &'a Parts,
    pub added_headers: &'a [(HeaderName, HeaderValue)],
    pub host: &'a HeaderValue,
    /// The trace context of the attempt, if it has one. It replaces the caller's.
    pub trace: &'a HeaderMap,
    pub body: Outgoing,
}

#[derive(Default)]
pub struct Writer {
    buffer: Vec<u8>,
    written: usize,
    /// `None` once all of it is in the buffer.
    body: Option<Outgoing>,
    /// What the body still owes of its declared length. `None` if it is chunked.
    left: Option<u64>,
    is_sending: bool,
    asks_to_close: bool,
}

impl Writer {
    /// The framing headers come from the body alone, so that no header can misstate where the request ends.
    pub fn start(&mut self, Request { head, added_headers, host, trace, body }: Request<'_>) {
        let (buffer, length) = (&mut self.buffer, body.size_hint().exact());
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        for text in [head.method.as_str(), " ", target, " HTTP/1.1\r\n"] {
            buffer.extend_from_slice(text.as_bytes());
        }
        put_header(buffer, "host", host.as_bytes());
        // Some servers answer 411 without a length.
        let mut states_zero = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        for (name, value) in &head.headers {
            if name == CONTENT_LENGTH {
                states_zero = true;
            } else if name != HOST
                && name != TRANSFER_ENCODING
                && (trace.is_empty() || !matches!(name.as_str(), "traceparent" | "tracestate"))
            {
                self.asks_to_close |= name == CONNECTION && asks_to_close(&head.headers);
                put_header(buffer, name.as_str(), value.as_bytes());
            }
        }
        for (name, value) in added_headers.iter().map(|(name, value)| (name, value)).chain(trace) {
            put_header(buffer, name.as_str(), value.as_bytes());
        }
        match length {
            None => put_header(buffer, "transfer-encoding", b"chunked"),
            Some(0) if !states_zero => {}
            Some(length) => drop(write!(buffer, "content-length: {length}\r\n")),
        }
        buffer.extend_from_slice(b"\r\n");
        (self.body, self.left, self.is_sending) = ((length != Some(0)).then_some(body), length, true);
    }

    /// True until the last byte has been written, and for good after a failure.
    pub fn is_sending(&self) -> bool {
        self.is_sending
    }

    /// Whether what is left to write needs nothing more from the caller.
    pub fn has_the_rest(&self) -> bool {
        !matches!(self.body, Some(Outgoing::Streamed(_)))
    }

    pub fn asks_to_close(&self) -> bool {
        self.asks_to_close
    }

    /// Must not be called again after an error.
    pub fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        mut stream: Pin<&mut (impl AsyncWrite + ?Sized)>,
    ) -> Poll<Result<(), Fault>> {
        while self.is_sending {
            self.take_from_body(context)?;
            if self.written < self.buffer.len() {
                let written = ready!(stream.as_mut().poll_write(context, &self.buffer[self.written..]));
                self.written += written.ok().filter(|&written| written > 0).ok_or(Fault::CutOff)?;
                if self.written == self.buffer.len() {
                    self.buffer.clear();
                    self.written = 0;
                }
                continue;
            }
            ready!(stream.as_mut().poll_flush(context)).map_err(|_| Fault::CutOff)?;
            if self.body.is_some() {
                return Poll::Pending;
            }
            self.buffer.shrink_to(KEPT);
            self.is_sending = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Takes what is ready, until the buffer is full.
    fn take_from_body(&mut self, context: &mut Context<'_>) -> Result<(), Fault> {
        while self.buffer.len() < FULL
            && let Some(body) = &mut self.body
            && let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(context)
        {
            let frame = frame.transpose().map_err(|_| Fault::CutOff)?;
            let is_last = frame.is_none() || body.is_end_stream();
            let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            match &mut self.left {
                Some(left) => {
                    *left = left.checked_sub(data.len() as u64).ok_or(Fault::CutOff)?;
                    self.buffer.extend_from_slice(&data);
                }
                None if data.is_empty() => {}
                None => {
                    drop(write!(self.buffer, "{:X}\r\n", data.len()));
                    self.buffer.extend_from_slice(&data);
                    self.buffer.extend_from_slice(b"\r\n");
                }
            }
            match self.left {
                _ if !is_last => continue,
                None => self.buffer.extend_from_slice(b"0\r\n\r\n"),
                Some(0) => {}
                Some(_) => return Err(Fault::CutOff),
            }
            self.body = None;
        }
        Ok(())
    }
}

fn put_header(buffer: &mut Vec<u8>, name: &str, value: &[u8]) {
    buffer.extend_from_slice(name.as_bytes());
    buffer.extend_from_slice(b": ");
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(b"\r\n");
}

fn asks_to_close(headers: &HeaderMap) -> bool {
    header_list::items(headers, CONNECTION).any(|option| option.eq_ignore_ascii_case(b"close"))
}
