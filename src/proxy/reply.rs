//! The body of a response to a caller.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use paystile_engine::RelayedBody;

pub enum Reply {
    Whole(Bytes),
    /// The JSON of one of Paystile's own problems.
    Refusal(Bytes),
    Relayed(RelayedBody),
    /// From Paystile's own routes.
    Own(axum::body::Body),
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
            Self::Own(body) => Pin::new(body).poll_frame(context),
            Self::Relayed(body) => Pin::new(body).poll_frame(context).map_err(axum::Error::new),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) | Self::Refusal(bytes) => bytes.is_empty(),
            Self::Own(body) => body.is_end_stream(),
            Self::Relayed(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) | Self::Refusal(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Own(body) => body.size_hint(),
            Self::Relayed(_) => SizeHint::default(),
        }
    }
}
