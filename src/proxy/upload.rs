//! The request's body on its way from the caller to the upstream.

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

/// A body that declares at most this is always read before the upstream is called.
const SMALL: u64 = 16 << 10;

/// The most that is kept of a body to send it again.
pub const REPEATABLE_UP_TO: u64 = 1 << 20;

pub enum Upload {
    Whole(Bytes),
    /// The body is gone from here once it has been sent.
    Streamed(Option<Box<Flow>>, Arc<Progress>),
}

impl Upload {
    /// With `keep`, a body that is not too large to send again is read whole.
    pub async fn receive(body: Incoming, largest: u64, stall: Duration, keep: bool) -> Result<Self, Failure> {
        if body.is_end_stream() {
            return Ok(Self::Whole(Bytes::new()));
        }
        let declared = body.size_hint().exact();
        if declared > Some(largest) {
            return Err(Failure::UploadTooLarge(largest));
        }
        let progress = Arc::new(Progress::new());
        let (start, alarm) = (Bytes::new(), None);
        let mut flow =
            Box::new(Flow { start, body, largest, read: 0, stall, alarm, progress: Arc::clone(&progress) });
        if declared.map_or(keep, |declared| declared <= if keep { REPEATABLE_UP_TO } else { SMALL }) {
            let mut gathered = BytesMut::new();
            while flow.read <= REPEATABLE_UP_TO {
                let Some(frame) = flow.frame().await else { return Ok(Self::Whole(gathered.freeze())) };
                gathered.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            flow.start = gathered.freeze();
            progress.0.lock().report.waited = Duration::ZERO;
        }
        Ok(Self::Streamed(Some(flow), progress))
    }

    /// The time since `start`, less what was spent waiting for the caller to send more.
    pub fn time_apart_from_waiting(&self, start: Instant) -> Duration {
        let now = Instant::now();
        (now - start)
            .saturating_sub(self.progress().map_or(Duration::ZERO, |progress| progress.report(now).waited))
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
            Self::Whole(_) => None,
            Self::Streamed(_, progress) => Some(Arc::clone(progress)),
        }
    }

    pub fn send(&mut self) -> Option<Outgoing> {
        match self {
            Self::Whole(bytes) => Some(Outgoing::Whole(bytes.clone())),
            Self::Streamed(flow, _) => flow.take().map(Outgoing::Streamed),
        }
    }

    /// For the body of a request that was never written.
    pub fn take_back(&mut self, unsent: Outgoing) {
        if let (Self::Streamed(place, _), Outgoing::Streamed(flow)) = (self, unsent) {
            *place = Some(flow);
        }
    }
}

pub enum Outgoing {
    Whole(Bytes),
    Streamed(Box<Flow>),
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match self.get_mut() {
            Self::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Self::Streamed(flow) => {
                Pin::new(flow).poll_frame(context).map_err(|_| "the caller's upload failed")
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Streamed(flow) => flow.start.is_empty() && flow.body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(flow) => flow.body.size_hint(),
        }
    }
}

/// The caller's body, held to a size and a pace.
pub struct Flow {
    /// What was gathered of a body of unknown length before it proved too large to keep.
    start: Bytes,
    body: Incoming,
    largest: u64,
    read: u64,
    stall: Duration,
    /// Set while the caller keeps us waiting.
    alarm: Option<Pin<Box<Sleep>>>,
    progress: Arc<Progress>,
}

impl Body for Flow {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let flow = self.get_mut();
        if !flow.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut flow.start)))));
        }
        let next = match Pin::new(&mut flow.body).poll_frame(context) {
            Poll::Pending => {
                let alarm = flow.alarm.get_or_insert_with(|| {
                    flow.progress.0.lock().waiting_since = Some(Instant::now());
                    Box::pin(sleep(flow.stall))
                });
                std::task::ready!(alarm.as_mut().poll(context));
                Some(Err(Failure::UploadUnfinished))
            }
            // Trailers are dropped: they could carry the headers that a caller may not set.
            Poll::Ready(Some(Ok(frame))) => frame.into_data().ok().map(|data| {
                flow.read += data.len() as u64;
                if flow.read > flow.largest {
                    Err(Failure::UploadTooLarge(flow.largest))
                } else {
                    Ok(Frame::data(data))
                }
            }),
            Poll::Ready(Some(Err(_))) => Some(Err(Failure::UploadUnfinished)),
            // HTTP/2 can reset a stream in a way that reads as its end.
            Poll::Ready(None) if flow.body.size_hint().lower() > 0 => Some(Err(Failure::UploadUnfinished)),
            Poll::Ready(None) => None,
        };
        flow.alarm = None;
        let mut state = flow.progress.0.lock();
        state.report = state.report_at(Instant::now());
        state.report.last_activity = Instant::now();
        state.waiting_since = None;
        state.end = match &next {
            Some(Err(failure)) => Some(Err(*failure)),
            Some(Ok(_)) if !flow.body.is_end_stream() => None,
            _ => Some(Ok(())),
        };
        Poll::Ready(next)
    }
}

/// How a streamed upload is going, for the attempt that waits on its answer.
pub struct Progress(Mutex<State>);

struct State {
    report: Report,
    waiting_since: Option<Instant>,
    end: Option<Result<(), Failure>>,
}

#[derive(Clone, Copy)]
pub struct Report {
    /// All the time spent waiting for the caller to send more.
    pub waited: Duration,
    pub last_activity: Instant,
}

impl State {
    fn report_at(&self, now: Instant) -> Report {
        match self.waiting_since {
            Some(since) => Report { waited: self.report.waited + (now - since), last_activity: now },
            None => self.report,
        }
    }
}

impl Progress {
    fn new() -> Self {
        let report = Report { waited: Duration::ZERO, last_activity: Instant::now() };
        Self(Mutex::new(State { report, waiting_since: None, end: None }))
    }

    pub fn report(&self, now: Instant) -> Report {
        self.0.lock().report_at(now)
    }

    pub fn failure(&self) -> Option<Failure> {
        self.0.lock().end?.err()
    }

    pub fn is_finished(&self) -> bool {
        self.0.lock().end == Some(Ok(()))
    }
}
