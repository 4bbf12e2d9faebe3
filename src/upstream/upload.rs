//! The request's body on its way from the caller to the upstream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Instant;

use super::failure::Failure;
use super::limited_body::{LimitedBody, Progress};
use crate::routing::Timeouts;

/// A body that declares at most this is always read before the upstream is called.
const SMALL: u64 = 16 << 10;

/// The most that is kept of a body to send it again.
pub const REPEATABLE_UP_TO: u64 = 1 << 20;

/// Each frame may be copied into the connection's buffer.
const LARGEST_FRAME: usize = 64 << 10;

pub enum Upload {
    Whole(Bytes),
    /// Read whole, and not kept once it has been sent.
    Once(Option<Bytes>),
    /// The option is `None` once sending has begun, since a stream can be sent only once.
    Streamed(Option<Box<LimitedBody>>, Arc<Progress>),
}

impl Upload {
    /// With `keep`, a body that is not too large to send again is read whole.
    pub async fn receive(
        body: Incoming,
        largest: u64,
        timeouts: Timeouts,
        keep: bool,
    ) -> Result<Self, Failure> {
        if body.is_end_stream() {
            return Ok(Self::Whole(Bytes::new()));
        }
        let declared = body.size_hint().exact();
        if declared > Some(largest) {
            return Err(Failure::UploadTooLarge(largest));
        }
        let mut limited = Box::new(LimitedBody::new(body, largest, timeouts));
        if declared.map_or(keep, |declared| declared <= if keep { REPEATABLE_UP_TO } else { SMALL })
            && let Some(whole) = limited.gather(REPEATABLE_UP_TO).await?
        {
            return Ok(Self::Whole(whole));
        }
        let progress = limited.progress();
        Ok(Self::Streamed(Some(limited), progress))
    }

    /// The time since `start`, less what was spent waiting for the caller to send more.
    pub fn time_apart_from_waiting(&self, start: Instant) -> Duration {
        let now = Instant::now();
        (now - start)
            .saturating_sub(self.progress().map_or(Duration::ZERO, |progress| progress.timing(now).waited))
    }

    /// The body, if it was read whole.
    pub fn bytes(&self) -> &[u8] {
        if let Self::Whole(bytes) = self { bytes } else { &[] }
    }

    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Whole(_))
    }

    pub fn is_finished(&self) -> bool {
        self.progress().is_none_or(|progress| progress.is_finished())
    }

    pub fn progress(&self) -> Option<Arc<Progress>> {
        match self {
            Self::Whole(_) | Self::Once(_) => None,
            Self::Streamed(_, progress) => Some(Arc::clone(progress)),
        }
    }

    pub fn send(&mut self) -> Option<Outgoing> {
        match self {
            Self::Whole(bytes) => Some(Outgoing::Whole(bytes.clone())),
            Self::Once(bytes) => bytes.take().map(Outgoing::Whole),
            Self::Streamed(limited, _) => limited.take().map(Outgoing::Streamed),
        }
    }

    /// Restores the body of a request that was never written, so that another connection can send it.
    pub fn take_back(&mut self, unsent: Outgoing) {
        match (self, unsent) {
            (Self::Streamed(unsent_body, _), Outgoing::Streamed(limited)) => *unsent_body = Some(limited),
            (Self::Once(unsent_body), Outgoing::Whole(bytes)) => *unsent_body = Some(bytes),
            _ => {}
        }
    }
}

pub enum Outgoing {
    Whole(Bytes),
    Streamed(Box<LimitedBody>),
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.len() > LARGEST_FRAME => {
                Poll::Ready(Some(Ok(Frame::data(bytes.split_to(LARGEST_FRAME)))))
            }
            Self::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Self::Streamed(limited) => {
                Pin::new(limited).poll_frame(context).map_err(|_| "the caller's upload failed")
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Streamed(limited) => limited.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(limited) => limited.size_hint(),
        }
    }
}
