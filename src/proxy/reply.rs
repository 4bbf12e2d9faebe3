//! The body of a response to a caller.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use paystile_engine::RelayedBody;

use super::socket::Tunnel;

pub enum Reply {
    Whole(Bytes),
    /// The JSON of one of Paystile's own problems.
    Refusal(Bytes),
    Relayed(RelayedBody),
    /// From Paystile's own routes.
    Own(axum::body::Body),
    /// No body. The connection's server runs the tunnel after the head.
    Socket(Box<Tunnel>),
}

impl Reply {
    pub fn take_tunnel(&mut self) -> Option<Box<Tunnel>> {
        match std::mem::replace(self, Self::Whole(Bytes::new())) {
            Self::Socket(tunnel) => Some(tunnel),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) | Self::Refusal(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Self::Socket(_) => Poll::Ready(None),
            Self::Own(body) => Pin::new(body).poll_frame(context),
            Self::Relayed(body) => Pin::new(body).poll_frame(context).map_err(axum::Error::new),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) | Self::Refusal(bytes) => bytes.is_empty(),
            Self::Own(body) => body.is_end_stream(),
            Self::Relayed(_) => false,
            Self::Socket(_) => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) | Self::Refusal(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Own(body) => body.size_hint(),
            Self::Relayed(_) | Self::Socket(_) => SizeHint::default(),
        }
    }
}
