//! Passes a response's body on as it comes, and holds back its end until the call is charged.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::HeaderMap;
use http_body::{Body, Frame};
use paystile_ledger::Ending;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::heartbeat::Heartbeat;
use super::observer::Observer;
use super::receipt::RECEIPT_HEADERS;

/// Clients hang up as soon as they read an error. The stream then has this long to show that it ends there.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);

/// Clients also hang up as soon as they have all the text. A call that would be cancelled has this long to give its
/// figures.
const WAIT_BEFORE_CANCELLING: Duration = Duration::from_millis(250);

/// `None` is a clean end. A channel that closes without it is a broken body.
type Piece = Option<Frame<Bytes>>;

/// Where a streamed body comes from: an upstream's connection, or a handler in the same process.
pub trait BodySource: Send + 'static {
    /// Nothing may be lost if the future is dropped.
    fn next(&mut self) -> impl Future<Output = Next> + Send;

    /// A caller who reads nothing for this long has hung up.
    fn max_stall(&self) -> Duration;

    /// For an event stream, how long it may be quiet before the caller is sent a comment.
    fn heartbeat(&self) -> Option<Duration> {
        None
    }

    /// Called once a frame has been passed on, which may have waited for the caller.
    fn passed_on(&mut self) {}

    /// Whether the caller, by how it sends or reads, has given the source cause to end in an error.
    fn is_held_up_by_caller(&self) -> bool {
        false
    }

    fn close(self)
    where
        Self: Sized,
    {
    }
}

pub enum Next {
    Frame(Frame<Bytes>),
    /// The body is complete, with the frame that would tell the caller so.
    End(Option<Frame<Bytes>>),
    /// The caller stopped it, and is charged as if it had stayed.
    HungUp,
    Failed(Ending),
}

pub(super) struct Relay {
    /// Gone once the caller has hung up, or the body has broken.
    caller: Option<mpsc::Sender<Piece>>,
    max_stall: Duration,
    /// The last of a complete body: data, which may be empty, and trailers.
    end: Option<(Bytes, Option<HeaderMap>)>,
}

/// The body that the caller reads.
pub struct RelayedBody {
    pieces: mpsc::Receiver<Piece>,
    /// The server has had the chance to send what came before the break.
    flushed: bool,
}

/// Relays the response of a call that has no customer.
pub fn relay_unbilled<S: BodySource>(source: S) -> (RelayedBody, impl Future<Output = ()> + use<S>) {
    let (body, mut relay) = Relay::new(source.max_stall());
    (body, async move {
        relay.pass_on(source, &mut Observer::default()).await;
        relay.end().await;
    })
}

impl Relay {
    pub fn new(max_stall: Duration) -> (RelayedBody, Self) {
        let (caller, pieces) = mpsc::channel(1);
        (RelayedBody { pieces, flushed: false }, Self { caller: Some(caller), max_stall, end: None })
    }

    /// Passes on all but the end of the body. Returns how it failed, if it did.
    pub async fn pass_on(&mut self, mut source: impl BodySource, observer: &mut Observer) -> Option<Ending> {
        let last = self.until_last(&mut source, observer).await;
        if source.is_held_up_by_caller() {
            observer.ignore_error_event();
        }
        source.close();
        if let Next::End(frame) = last {
            let (data, mut trailers) = match frame.map(Frame::into_data) {
                Some(Ok(data)) => (data, None),
                other => (Bytes::new(), other.and_then(|frame| frame.err()?.into_trailers().ok())),
            };
            if let Some(trailers) = &mut trailers {
                RECEIPT_HEADERS.iter().for_each(|name| drop(trailers.remove(name)));
            }
            trailers.iter().for_each(|trailers| observer.see_trailers(trailers));
            self.end = Some((observer.pass(data, true), trailers));
            return None;
        }
        observer.cut_short();
        if let Next::Failed(ending) = last { Some(ending) } else { None }
    }

    /// The trailers that the caller will get. A body that was not complete then ends cleanly too.
    pub fn trailers(&mut self) -> &mut HeaderMap {
        self.end.get_or_insert_default().1.get_or_insert_default()
    }

    /// Lets the caller see a clean end, if the body was complete.
    pub async fn end(self) {
        if let (Some(caller), Some((data, trailers))) = (self.caller, self.end) {
            let frames = [(!data.is_empty()).then(|| Frame::data(data)), trailers.map(Frame::trailers)];
            for piece in frames.into_iter().flatten().map(Some).chain([None]) {
                drop(caller.send_timeout(piece, self.max_stall).await);
            }
        }
    }

    async fn until_last(&mut self, source: &mut impl BodySource, observer: &mut Observer) -> Next {
        let (mut left_at, mut heartbeat) = (None, source.heartbeat().map(Heartbeat::new));
        loop {
            let mut leave_at = None;
            if self.caller.is_none() && !observer.wants_the_rest() {
                let wait = match (observer.is_cancelled_on_hangup(), observer.ends_in_failure()) {
                    (true, _) => WAIT_BEFORE_CANCELLING,
                    (false, true) => WAIT_AFTER_ERROR,
                    (false, false) => return Next::HungUp,
                };
                let now = Instant::now();
                if *leave_at.insert(*left_at.get_or_insert(now) + wait) <= now {
                    return Next::HungUp;
                }
            }
            let interrupted = async {
                match (&self.caller, leave_at) {
                    (Some(caller), _) => caller.closed().await,
                    (None, Some(time)) => Box::pin(sleep_until(time)).await,
                    (None, None) => std::future::pending().await,
                }
            };
            let beat_at = heartbeat.as_ref().and_then(Heartbeat::due).filter(|_| self.caller.is_some());
            let beat = OptionFuture::from(beat_at.map(|time| Box::pin(sleep_until(time))));
            let (data, is_sources) = tokio::select! {
                biased;
                next = source.next() => match next {
                    Next::Frame(frame) => (observer.pass(frame.into_data().unwrap_or_default(), false), true),
                    last => return last,
                },
                () = interrupted => {
                    self.caller = None;
                    continue;
                }
                Some(()) = beat => (Heartbeat::COMMENT, false),
            };
            if let Some(caller) = self.caller.as_ref().filter(|_| !data.is_empty()) {
                heartbeat.iter_mut().for_each(|heartbeat| heartbeat.note_sent(&data));
                if caller.send_timeout(Some(Frame::data(data)), self.max_stall).await.is_err() {
                    self.caller = None;
                }
                // A comment is no sign of life from the source, so it must not put off the source's timeout.
                if is_sources {
                    source.passed_on();
                }
            }
        }
    }
}

impl Body for RelayedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match ready!(self.pieces.poll_recv(context)) {
            Some(piece) => Poll::Ready(piece.map(Ok)),
            None if self.flushed => Poll::Ready(Some(Err(io::Error::other("the answer was broken off")))),
            None => {
                self.flushed = true;
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}
