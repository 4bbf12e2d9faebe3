//! A response's body as it comes in, with the connection that it comes on.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::http1::{self, Fault};
use super::http2;

pub enum Arriving {
    Http1(Box<http1::Connection>),
    Background(Box<http1::Background>),
    Http2(Box<(Incoming, http2::Connection)>),
}

impl Arriving {
    /// The connection, if it is one that a single call uses at a time.
    pub(super) fn into_http1(self) -> Option<Box<http1::Connection>> {
        match self {
            Self::Http1(connection) => Some(connection),
            Self::Background(background) => background.connection,
            Self::Http2(_) => None,
        }
    }
}

impl Body for Arriving {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        match self.get_mut() {
            Self::Http1(connection) => connection.poll_frame(context),
            Self::Background(background) => background.poll_frame(context),
            Self::Http2(stream) => Pin::new(&mut stream.0).poll_frame(context).map_err(|_| Fault::CutOff),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(connection) => connection.body_left() == Some(0),
            Self::Background(background) => background.body_left() == Some(0),
            Self::Http2(stream) => stream.0.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let left = match self {
            Self::Http1(connection) => connection.body_left(),
            Self::Background(background) => background.body_left(),
            Self::Http2(stream) => return stream.0.size_hint(),
        };
        left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
