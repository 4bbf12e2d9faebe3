//! Passes a response's body on as it comes, and holds back its end until the call is charged.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use paystile_ledger::Ending;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::observer::Observer;
use super::receipt::RECEIPT_HEADERS;

/// Clients hang up as soon as they read an error. The stream then has this long to show that it ends there.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);

/// `None` is a clean end. A channel that closes without it is a broken body.
type Piece = Option<Frame<Bytes>>;

/// Where a streamed body comes from: an upstream's connection, or a handler in the same process.
pub trait BodySource: Send + 'static {
    /// Nothing may be lost if the future is dropped.
    fn next(&mut self) -> impl Future<Output = Next> + Send;

    /// A caller who reads nothing for this long has hung up.
    fn max_stall(&self) -> Duration;

    /// Called once a frame has been passed on, which may have waited for the caller.
    fn passed_on(&mut self) {}

    /// Whether the caller, by how it sends or reads, has given the source cause to end in an error.
    fn is_held_up_by_caller(&self) -> bool {
        false
    }

    fn close(self, _is_complete: bool)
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
    /// Set once the body is complete.
    end: Option<Piece>,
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
        source.close(matches!(last, Next::End(_)));
        if let Next::End(mut frame) = last {
            if let Some(trailers) = frame.as_mut().and_then(Frame::trailers_mut) {
                RECEIPT_HEADERS.iter().for_each(|name| drop(trailers.remove(name)));
            }
            self.end = Some(frame);
            return None;
        }
        observer.cut_short();
        if let Next::Failed(ending) = last { Some(ending) } else { None }
    }

    /// Lets the caller see a clean end, if the body was complete.
    pub async fn end(self) {
        if let (Some(caller), Some(last)) = (self.caller, self.end) {
            for piece in last.map(Some).into_iter().chain([None]) {
                drop(caller.send_timeout(piece, self.max_stall).await);
            }
        }
    }

    async fn until_last(&mut self, source: &mut impl BodySource, observer: &mut Observer) -> Next {
        let mut leave_at = None;
        loop {
            if self.caller.is_none() && !observer.wants_the_rest() {
                let now = Instant::now();
                if !observer.last_event_is_error() || *leave_at.get_or_insert(now + WAIT_AFTER_ERROR) <= now {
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
            let next = tokio::select! {
                biased;
                next = source.next() => Some(next),
                () = interrupted => None,
            };
            if let Some(Next::Frame(frame) | Next::End(Some(frame))) = &next {
                observer.see(frame.data_ref().map_or(&[], |data| data));
            }
            match (next, &self.caller) {
                (None, _) => self.caller = None,
                (Some(Next::Frame(frame)), Some(caller)) => {
                    if caller.send_timeout(Some(frame), self.max_stall).await.is_err() {
                        self.caller = None;
                    }
                    source.passed_on();
                }
                (Some(Next::Frame(_)), None) => {}
                (Some(last), _) => return last,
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
