//! Reads a handler's body whole if it is short, and otherwise offers it to the engine as a stream.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http_body::Body as _;
use http_body_util::BodyExt;
use paystile_engine::{BodySource, Next};
use paystile_ledger::Ending;

const WHOLE_UP_TO: u64 = 256 * 1024;

pub(crate) enum Prepared {
    /// The body to send, and its data.
    Whole(Body, Bytes),
    Stream(HandlerBody),
}

pub(crate) struct HandlerBody {
    pub body: Body,
    /// What is left of a declared length. Its last byte tells the caller that the body has ended.
    bytes_left: Option<u64>,
}

/// `None` if the body failed before anything was sent.
pub(crate) async fn prepare(response: Response) -> Option<(Parts, Prepared)> {
    let (mut head, body) = response.into_parts();
    if let Some(length) = body.size_hint().exact() {
        if length <= WHOLE_UP_TO {
            let whole = AssertUnwindSafe(body.collect()).catch_unwind().await.ok()?.ok()?;
            if whole.trailers().is_some() {
                return Some((head, Prepared::Whole(Body::new(whole), Bytes::new())));
            }
            let bytes = whole.to_bytes();
            return Some((head, Prepared::Whole(Body::from(bytes.clone()), bytes)));
        }
        head.headers.entry(CONTENT_LENGTH).or_insert(length.into());
    }
    let bytes_left = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    Some((head, Prepared::Stream(HandlerBody { body, bytes_left })))
}

impl BodySource for HandlerBody {
    async fn next(&mut self) -> Next {
        let frame = match AssertUnwindSafe(self.body.frame()).catch_unwind().await {
            Ok(Some(Ok(frame))) => frame,
            Ok(None) if matches!(self.bytes_left, None | Some(0)) => return Next::End(None),
            _ => return Next::Failed(Ending::Broken),
        };
        let length = frame.data_ref().map_or(0, |data| data.len() as u64);
        self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(length));
        if frame.is_trailers() || self.bytes_left == Some(0) {
            Next::End(Some(frame))
        } else {
            Next::Frame(frame)
        }
    }

    fn max_stall(&self) -> Duration {
        Duration::from_secs(30)
    }
}
