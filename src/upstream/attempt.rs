//! One attempt at the upstream, up to the point where its response can go to the caller.

use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, request};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use paystile_engine::{grpc_status_in, is_grpc};
use paystile_resilience::BulkheadSlot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::arriving::Arriving;
use super::deadlines::Deadlines;
use super::failure::Failure;
use super::grpc::GrpcAnswer;
use super::grpc_request;
use super::hang_up::HangUp;
use super::http1::Fault;
use super::response::{OpenBody, OpenSocket, ResponseBody, UpstreamResponse};
use super::send::{Answered, Sending};
use super::upload::Upload;
use super::{Protocol, Upstream};
use crate::header_list;
use crate::routing::Timeouts;
use crate::telemetry::Span;

/// A response up to this size is read whole, so that its headers can state the final charge.
const WHOLE_UP_TO: usize = 256 << 10;

/// How long to wait for the end of a response that does not declare its length.
const UNDECLARED_WAIT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub upstream: &'a Upstream,
    /// Sent after those of the request's head.
    pub added_headers: &'a [(HeaderName, HeaderValue)],
    pub worker: usize,
    pub timeouts: Timeouts,
    /// The request changes nothing, so it may be sent again on a new connection.
    pub only_reads: bool,
    /// Set if the upstream's connection is to be closed when the caller leaves.
    pub cancelled_by: Option<&'a HangUp>,
    pub protocol: Protocol,
    /// The call's.
    pub span: &'a Span,
    /// How many attempts came before.
    pub resends: u32,
}

pub async fn run(
    attempt: Attempt<'_>,
    head: &request::Parts,
    upload: &mut Upload,
    slot: BulkheadSlot,
) -> Result<UpstreamResponse, Failure> {
    let (Attempt { timeouts, cancelled_by, protocol, .. }, started) = (attempt, Instant::now());
    let mut deadlines = Deadlines::new(started, timeouts.call, timeouts.read, upload.progress());
    let mut timer = pin!(sleep_until(deadlines.next()));
    let callers_deadline =
        (protocol == Protocol::Grpc).then(|| grpc_request::deadline(&head.headers, started)).flatten();

    let sent = Sending { attempt: &attempt, head, upload, deadlines: &mut deadlines, timer: timer.as_mut() }
        .run()
        .await;
    let Answered { visit, response, span } = sent.map_err(|failure| match failure {
        // A gRPC server may reset the stream at the caller's deadline.
        Failure::Broken if callers_deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
            Failure::Cancelled
        }
        // It works on each message as it comes, so leaving the request unfinished saves it nothing.
        Failure::UploadUnfinished | Failure::UploadTooLarge(_)
            if protocol == Protocol::Grpc
                && upload.progress().is_some_and(|sent| sent.first_message().is_whole()) =>
        {
            Failure::Cancelled
        }
        other => other,
    })?;
    let (head, mut body) = response.into_parts();
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let connection =
            body.into_http1().filter(|_| protocol == Protocol::WebSocket).ok_or(Failure::Broken)?;
        let (stream, early) =
            deadlines.within(timer, connection.upgrade()).await?.map_err(|_| Failure::Broken)?;
        let socket = Box::new(OpenSocket { stream, early, _held: (visit, slot) });
        return Ok(UpstreamResponse { head, body: ResponseBody::Socket(socket), is_grpc: false });
    }
    // Nothing else was asked for, and the caller could not be told of it.
    if has_other_transfer_coding(&head.headers) {
        return Err(Failure::Broken);
    }

    let is_grpc = protocol == Protocol::Grpc && head.status == StatusCode::OK && is_grpc(&head.headers);
    if is_grpc && body.is_end_stream() {
        span.note_grpc_status(grpc_status_in(&head.headers));
    }
    let mut start = BodyPrefix::default();
    let mut upload_failed = false;
    let declared = body.size_hint().exact();
    let ended = if body.is_end_stream() {
        true
    } else if is_grpc || is_event_stream(&head.headers) || declared > Some(WHOLE_UP_TO as u64) {
        false
    } else {
        let give_up = declared.is_none().then(|| Instant::now() + UNDECLARED_WAIT);
        loop {
            let frame = deadlines.within(timer.as_mut(), next_frame(&mut body, give_up, cancelled_by)).await;
            let frame = match frame {
                Ok(None) => break false,
                Ok(Some(None)) => break true,
                Ok(Some(Some(Ok(frame)))) => frame,
                // The caller's upload failed after the response began. Pass on what has arrived.
                _ if deadlines.upload_failure().is_some() => {
                    upload_failed = true;
                    break false;
                }
                Ok(Some(Some(Err(_)))) => return Err(Failure::Broken),
                Err(failure) => return Err(failure),
            };
            deadlines.record_activity();
            if !start.add(frame) {
                break false;
            }
            if body.is_end_stream() {
                break true;
            }
        }
    };
    let body = if ended {
        visit.end(body, deadlines.last_activity());
        ResponseBody::Whole(start.bytes())
    } else {
        let deadlines = Deadlines::new(Instant::now(), timeouts.stream, timeouts.read, upload.progress());
        ResponseBody::Stream(Box::new(OpenBody {
            start: start.frames(),
            body,
            visit,
            grpc: is_grpc.then_some(GrpcAnswer { deadline: callers_deadline, breaker: None, span }),
            deadlines,
            upload_failed,
            slot,
        }))
    };
    Ok(UpstreamResponse { head, body, is_grpc })
}

/// The outer `None` means that `give_up` or the cancellation came first.
async fn next_frame(
    body: &mut Arriving,
    give_up: Option<Instant>,
    cancelled_by: Option<&HangUp>,
) -> Option<Option<Result<Frame<Bytes>, Fault>>> {
    match give_up {
        Some(give_up) => Box::pin(timeout_at(give_up, body.frame())).await.ok(),
        None => tokio::select! {
            biased;
            frame = body.frame() => Some(frame),
            () = cancelled(cancelled_by) => None,
        },
    }
}

pub(super) async fn cancelled(by: Option<&HangUp>) {
    match by {
        Some(hang_up) => Box::pin(hang_up.wait()).await,
        None => std::future::pending().await,
    }
}

/// Whether the message has a transfer coding besides `chunked`.
pub fn has_other_transfer_coding(headers: &HeaderMap) -> bool {
    header_list::items(headers, TRANSFER_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"chunked"))
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    const MEDIA_TYPE: &[u8] = b"text/event-stream";
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..MEDIA_TYPE.len()));
    media_type.is_some_and(|media_type| media_type.eq_ignore_ascii_case(MEDIA_TYPE))
}

/// What has been read of a body so far. Most bodies come in one piece, which is not copied.
#[derive(Default)]
struct BodyPrefix {
    first: Bytes,
    joined: BytesMut,
    trailers: Option<Frame<Bytes>>,
}

impl BodyPrefix {
    /// False once the body cannot be sent as one piece.
    fn add(&mut self, frame: Frame<Bytes>) -> bool {
        match frame.into_data() {
            Ok(data) if self.first.is_empty() && self.joined.is_empty() => self.first = data,
            Ok(data) => {
                self.joined.extend_from_slice(&std::mem::take(&mut self.first));
                self.joined.extend_from_slice(&data);
            }
            Err(trailers) => self.trailers = Some(trailers),
        }
        self.trailers.is_none() && self.first.len() + self.joined.len() <= WHOLE_UP_TO
    }

    fn bytes(self) -> Bytes {
        if self.joined.is_empty() { self.first } else { self.joined.freeze() }
    }

    fn frames(mut self) -> Vec<Frame<Bytes>> {
        let trailers = self.trailers.take();
        let data = Some(self.bytes()).filter(|data| !data.is_empty());
        data.map(Frame::data).into_iter().chain(trailers).collect()
    }
}
