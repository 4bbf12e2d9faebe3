//! One attempt at the upstream, up to the point where its response can go to the caller.

use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, request};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use paystile_resilience::BulkheadSlot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Upstream;
use super::deadlines::Deadlines;
use super::failure::Failure;
use super::hang_up::HangUp;
use super::response::{OpenBody, ResponseBody, UpstreamResponse};
use super::upload::{Outgoing, Upload};
use crate::routing::Timeouts;

/// A response up to this size is read whole, so that its headers can state the final charge.
const WHOLE_UP_TO: usize = 256 << 10;

/// How long to wait for the end of a response that does not declare its length.
const UNDECLARED_WAIT: Duration = Duration::from_millis(20);

pub struct Attempt<'a> {
    pub upstream: &'a Upstream,
    pub worker: usize,
    pub timeouts: Timeouts,
    /// The request changes nothing, so it may be sent again on a new connection.
    pub only_reads: bool,
    /// Set if the upstream's connection is to be closed when the caller leaves.
    pub cancelled_by: Option<&'a HangUp>,
}

pub async fn run(
    Attempt { upstream, worker, timeouts, only_reads, cancelled_by }: Attempt<'_>,
    head: &request::Parts,
    upload: &mut Upload,
    slot: BulkheadSlot,
) -> Result<UpstreamResponse, Failure> {
    let mut deadlines = Deadlines::new(Instant::now(), timeouts.call, timeouts.read, upload.progress());
    let mut timer = pin!(sleep_until(deadlines.next()));
    let resendable = only_reads && upload.is_repeatable();
    let pool = &upstream.pools[worker];

    let mut idle = pool.take(resendable, deadlines.started()).await;
    let (connection, response) = loop {
        let reused = idle.is_some();
        let mut connection = match idle.take() {
            Some(connection) => connection,
            None => {
                let connecting = Box::pin(upstream.connect());
                let connection = timeout_at(deadlines.for_connecting(timeouts.connect), connecting).await;
                deadlines.record_activity();
                connection.map_err(|_| Failure::ConnectTimeout)??
            }
        };
        if cancelled_by.is_some_and(HangUp::has_happened) {
            return Err(Failure::HungUp);
        }
        let request = request_for(head, upload.send().ok_or(Failure::Unreachable)?);
        let sent = tokio::select! {
            biased;
            sent = deadlines.within(timer.as_mut(), connection.sender.try_send_request(request)) => sent?,
            () = cancelled(cancelled_by) => {
                return Err(if upload.is_finished() { Failure::Cancelled } else { Failure::UploadUnfinished });
            }
        };
        match sent {
            Ok(response) => break (connection, response),
            Err(mut error) => match error.take_message() {
                Some(unsent) => {
                    upload.take_back(unsent.into_body());
                    if !reused {
                        return Err(Failure::Unreachable);
                    }
                }
                // The upstream closed an idle connection just as the request was written.
                None if reused && resendable && !error.error().is_parse() => {}
                None => return Err(deadlines.failure_cause()),
            },
        }
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Failure::Broken);
    }

    let (head, mut body) = Response::into_parts(response);
    let mut start = BodyPrefix::default();
    let mut upload_failed = false;
    let declared = body.size_hint().exact();
    let ended = if body.is_end_stream() {
        true
    } else if is_event_stream(&head.headers) || declared > Some(WHOLE_UP_TO as u64) {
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
        pool.release(connection, upload.is_finished(), deadlines.last_activity());
        ResponseBody::Whole(start.bytes())
    } else {
        let deadlines = Deadlines::new(Instant::now(), timeouts.stream, timeouts.read, upload.progress());
        ResponseBody::Stream(Box::new(OpenBody {
            start: start.frames(),
            body,
            connection,
            pool: pool.clone(),
            deadlines,
            upload_failed,
            slot,
        }))
    };
    Ok(UpstreamResponse { head, body })
}

/// The outer `None` means that `give_up` or the cancellation came first.
async fn next_frame(
    body: &mut Incoming,
    give_up: Option<Instant>,
    cancelled_by: Option<&HangUp>,
) -> Option<Option<hyper::Result<Frame<Bytes>>>> {
    match give_up {
        Some(give_up) => Box::pin(timeout_at(give_up, body.frame())).await.ok(),
        None => tokio::select! {
            biased;
            frame = body.frame() => Some(frame),
            () = cancelled(cancelled_by) => None,
        },
    }
}

async fn cancelled(by: Option<&HangUp>) {
    match by {
        Some(hang_up) => Box::pin(hang_up.wait()).await,
        None => std::future::pending().await,
    }
}

fn request_for(head: &request::Parts, body: Outgoing) -> Request<Outgoing> {
    let mut headers = head.headers.clone();
    if body.size_hint().exact().is_none() {
        headers.remove(CONTENT_LENGTH);
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.clone();
    *request.headers_mut() = headers;
    request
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
