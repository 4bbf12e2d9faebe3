//! A request body with limits on its size and on how long the caller may take to send it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

use super::failure::Failure;
use super::grpc_request::FirstMessage;
use crate::routing::Timeouts;

pub struct LimitedBody {
    /// Bytes that were buffered before the body proved too large to buffer whole. They are sent first.
    start: Bytes,
    body: Incoming,
    largest: u64,
    read: u64,
    read_timeout: Duration,
    /// How much longer the caller may keep us waiting, in all.
    wait_left: Duration,
    /// Set while the caller keeps us waiting.
    timer: Option<Pin<Box<Sleep>>>,
    progress: Arc<Progress>,
}

impl LimitedBody {
    pub fn new(body: Incoming, largest: u64, timeouts: Timeouts) -> Self {
        let (read_timeout, wait_left, progress) = (timeouts.read, timeouts.upload, Arc::new(Progress::new()));
        Self { start: Bytes::new(), body, largest, read: 0, read_timeout, wait_left, timer: None, progress }
    }

    /// Buffers the whole body. If it is over `most` bytes, returns `None`, and it can still be streamed in full.
    pub async fn gather(&mut self, most: u64) -> Result<Option<Bytes>, Failure> {
        let mut gathered = BytesMut::new();
        while self.read <= most {
            let Some(frame) = self.frame().await else { return Ok(Some(gathered.freeze())) };
            gathered.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        self.start = gathered.freeze();
        self.progress.0.lock().timing.waited = Duration::ZERO;
        Ok(None)
    }

    pub fn progress(&self) -> Arc<Progress> {
        Arc::clone(&self.progress)
    }
}

impl Body for LimitedBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let limited = self.get_mut();
        if !limited.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut limited.start)))));
        }
        let next = match Pin::new(&mut limited.body).poll_frame(context) {
            Poll::Pending if limited.wait_left.is_zero() => Some(Err(Failure::UploadUnfinished)),
            Poll::Pending => {
                let timer = limited.timer.get_or_insert_with(|| {
                    limited.progress.0.lock().waiting_since = Some(Instant::now());
                    Box::pin(sleep(limited.read_timeout.min(limited.wait_left)))
                });
                std::task::ready!(timer.as_mut().poll(context));
                Some(Err(Failure::UploadUnfinished))
            }
            // Trailers are dropped: they could carry the headers that a caller may not set.
            Poll::Ready(Some(Ok(frame))) => frame.into_data().ok().map(|data| {
                limited.progress.0.lock().messages.see(&data);
                limited.read += data.len() as u64;
                if limited.read > limited.largest {
                    Err(Failure::UploadTooLarge(limited.largest))
                } else {
                    Ok(Frame::data(data))
                }
            }),
            Poll::Ready(Some(Err(_))) => Some(Err(Failure::UploadUnfinished)),
            // An HTTP/2 reset can look like a normal end, so check that the declared length has arrived.
            Poll::Ready(None) if limited.body.size_hint().lower() > 0 => Some(Err(Failure::UploadUnfinished)),
            Poll::Ready(None) => None,
        };
        limited.timer = None;
        let (now, mut state) = (Instant::now(), limited.progress.0.lock());
        let waited = state.waiting_since.take().map_or(Duration::ZERO, |since| now - since);
        state.timing = Timing { waited: state.timing.waited + waited, last_activity: now };
        limited.wait_left = limited.wait_left.saturating_sub(waited);
        state.end = match &next {
            Some(Err(failure)) => Some(Err(*failure)),
            Some(Ok(_)) if !limited.body.is_end_stream() => None,
            _ => Some(Ok(())),
        };
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The state of a streamed upload, shared with the attempt so that a slow caller does not time the upstream out.
pub struct Progress(Mutex<State>);

struct State {
    timing: Timing,
    waiting_since: Option<Instant>,
    end: Option<Result<(), Failure>>,
    messages: FirstMessage,
}

#[derive(Clone, Copy)]
pub struct Timing {
    /// All the time spent waiting for the caller to send more.
    pub waited: Duration,
    pub last_activity: Instant,
}

impl Progress {
    fn new() -> Self {
        let timing = Timing { waited: Duration::ZERO, last_activity: Instant::now() };
        Self(Mutex::new(State { timing, waiting_since: None, end: None, messages: FirstMessage::default() }))
    }

    pub fn timing(&self, now: Instant) -> Timing {
        let state = self.0.lock();
        match state.waiting_since {
            Some(since) => Timing { waited: state.timing.waited + (now - since), last_activity: now },
            None => state.timing,
        }
    }

    /// Returns once the caller has kept us waiting for `limit` in all, if ever.
    pub async fn has_waited(&self, limit: Duration) {
        while self.timing(Instant::now()).waited < limit {
            sleep(limit / 8).await;
        }
    }

    pub fn failure(&self) -> Option<Failure> {
        self.0.lock().end?.err()
    }

    /// Only means something for gRPC.
    pub fn first_message(&self) -> FirstMessage {
        self.0.lock().messages
    }

    pub fn is_finished(&self) -> bool {
        self.0.lock().end == Some(Ok(()))
    }
}
