//! Reads a short body whole. Passes any other through, and has it charged before the caller can see its end.

use std::io;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use paystile_ledger::{LastEvent, Seen};
use tokio::sync::mpsc;

/// A caller who reads nothing for this long has hung up.
const STALL: Duration = Duration::from_secs(30);

const WHOLE_UP_TO: u64 = 256 * 1024;

/// `None` says that the body is complete. A channel that closes without it is a broken body.
type Message = Option<Frame<Bytes>>;

pub(crate) enum Prepared {
    Whole(Response, Seen),
    Stream(Response, Relay),
    /// It failed before anything was sent.
    Broken,
}

pub(crate) struct Relay {
    body: Body,
    /// What is left of a declared length. Its last byte tells the caller that the body has ended.
    bytes_left: Option<u64>,
    last_event: Option<Box<LastEvent>>,
    caller: mpsc::Sender<Message>,
}

enum End {
    /// With the frame that would tell the caller so, which is held back.
    Complete(Option<Frame<Bytes>>),
    HungUp,
    Broken,
}

pub(crate) async fn prepare(response: Response) -> Prepared {
    let (mut head, body) = response.into_parts();
    let mut last_event = LastEvent::of_response(
        head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes),
        head.headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes),
    );
    if let Some(length) = body.size_hint().exact() {
        if length <= WHOLE_UP_TO {
            let body = match AssertUnwindSafe(body.collect()).catch_unwind().await {
                Ok(Ok(whole)) if whole.trailers().is_some() => Body::new(whole),
                Ok(Ok(whole)) => {
                    let bytes = whole.to_bytes();
                    last_event.iter_mut().for_each(|last| last.see(&bytes));
                    Body::from(bytes)
                }
                _ => return Prepared::Broken,
            };
            return Prepared::Whole(Response::from_parts(head, body), seen(last_event.as_deref()));
        }
        head.headers.entry(CONTENT_LENGTH).or_insert(length.into());
    }
    let bytes_left = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let (caller, messages) = mpsc::channel(1);
    Prepared::Stream(
        Response::from_parts(head, relayed(messages)),
        Relay { body, bytes_left, last_event, caller },
    )
}

fn seen(last_event: Option<&LastEvent>) -> Seen {
    Seen { ends_in_error: last_event.is_some_and(LastEvent::is_error), ..Seen::default() }
}

fn relayed(messages: mpsc::Receiver<Message>) -> Body {
    let frames = stream::try_unfold(messages, |mut messages| async move {
        let Some(message) = messages.recv().await else {
            // Lets the server send what it has before the error makes it drop the connection.
            tokio::task::yield_now().await;
            return Err(io::Error::other("the response broke off"));
        };
        Ok(message.map(|frame| (frame, messages)))
    });
    Body::new(StreamBody::new(frames))
}

impl Relay {
    /// `settle` is told what was seen of the body, or `None` if it broke, and says whether that was stored. If it was
    /// not, the caller sees a broken body.
    pub async fn run<F: Future<Output = bool>>(mut self, settle: impl FnOnce(Option<Seen>) -> F) {
        let end = AssertUnwindSafe(self.pump()).catch_unwind().await.unwrap_or(End::Broken);
        let seen = match end {
            End::Complete(_) => Some(seen(self.last_event.as_deref())),
            End::HungUp => Some(Seen::default()),
            End::Broken => None,
        };
        if let (true, End::Complete(last)) = (settle(seen).await, end) {
            for message in last.map(Some).into_iter().chain([None]) {
                drop(self.caller.send_timeout(message, STALL).await);
            }
        }
    }

    async fn pump(&mut self) -> End {
        loop {
            let next = tokio::select! {
                biased;
                next = self.body.frame() => next,
                () = self.caller.closed() => return End::HungUp,
            };
            let frame = match next {
                Some(Ok(frame)) => frame,
                None if matches!(self.bytes_left, None | Some(0)) => return End::Complete(None),
                _ => return End::Broken,
            };
            if let (Some(last_event), Some(data)) = (&mut self.last_event, frame.data_ref()) {
                last_event.see(data);
            }
            let length = frame.data_ref().map_or(0, |data| data.len() as u64);
            self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(length));
            if frame.is_trailers() || self.bytes_left == Some(0) {
                return End::Complete(Some(frame));
            }
            if self.caller.send_timeout(Some(frame), STALL).await.is_err() {
                return End::HungUp;
            }
        }
    }
}
