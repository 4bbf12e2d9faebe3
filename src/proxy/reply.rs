//! The body of a response to a caller.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::mpsc;

pub enum Reply {
    Whole(Bytes),
    Relayed(Relayed),
    /// From Paystile's own routes.
    Own(axum::body::Body),
}

/// `None` on the channel is a clean end. A channel that closes without it is a broken body.
pub struct Relayed {
    pub frames: mpsc::Receiver<Option<Frame<Bytes>>>,
    /// Set after yielding once, so that hyper flushes the earlier frames before it sees the error.
    pub flushed: bool,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Self::Own(body) => Pin::new(body).poll_frame(context),
            Self::Relayed(relayed) => match ready!(relayed.frames.poll_recv(context)) {
                Some(frame) => Poll::Ready(frame.map(Ok)),
                None if relayed.flushed => {
                    Poll::Ready(Some(Err(axum::Error::new("the answer was broken off"))))
                }
                None => {
                    relayed.flushed = true;
                    context.waker().wake_by_ref();
                    Poll::Pending
                }
            },
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Own(body) => body.is_end_stream(),
            Self::Relayed(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Own(body) => body.size_hint(),
            Self::Relayed(_) => SizeHint::default(),
        }
    }
}
