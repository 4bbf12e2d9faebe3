//! One try at the upstream, up to the point where its answer can go to the caller.

use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, request, response};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use paystile_resilience::BulkheadSlot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::deadlines::Deadlines;
use super::failure::Failure;
use super::stream::Stream;
use super::upload::{Outgoing, Upload};
use super::upstream::Upstream;
use crate::config::Timeouts;

/// A response up to this size is read whole, so that its receipt is final.
const WHOLE_UP_TO: usize = 256 << 10;

/// How long to wait for the end of a response that does not declare its length.
const UNDECLARED_WAIT: Duration = Duration::from_millis(20);

pub struct Answer {
    pub head: response::Parts,
    pub body: AnswerBody,
}

pub enum AnswerBody {
    Whole(Bytes),
    Stream(Box<Stream>),
}

/// `only_reads` says that the request changes nothing, so that it may be sent again on a new connection.
pub async fn run(
    upstream: &Upstream,
    worker: usize,
    timeouts: Timeouts,
    head: &request::Parts,
    upload: &mut Upload,
    slot: BulkheadSlot,
    only_reads: bool,
) -> Result<Answer, Failure> {
    let mut deadlines = Deadlines::new(Instant::now(), timeouts.call, timeouts.read, upload.progress());
    let mut alarm = pin!(sleep_until(deadlines.next()));
    let resendable = only_reads && upload.is_repeatable();
    let pool = &upstream.pools[worker];

    let mut idle = pool.take(resendable, deadlines.started()).await;
    let (link, response) = loop {
        let reused = idle.is_some();
        let mut link = match idle.take() {
            Some(link) => link,
            None => {
                let connecting = Box::pin(upstream.connect());
                let link = timeout_at(deadlines.for_connecting(timeouts.connect), connecting).await;
                deadlines.heard();
                link.map_err(|_| Failure::ConnectTimeout)??
            }
        };
        let request = request_for(head, upload.send().ok_or(Failure::Unreachable)?);
        match deadlines.within(alarm.as_mut(), link.sender.try_send_request(request)).await? {
            Ok(response) => break (link, response),
            Err(mut error) => match error.take_message() {
                Some(unsent) => {
                    upload.take_back(unsent.into_body());
                    if !reused {
                        return Err(Failure::Unreachable);
                    }
                }
                // The upstream closed an idle connection just as the request was written.
                None if reused && resendable && !error.error().is_parse() => {}
                None => return Err(deadlines.blame()),
            },
        }
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Failure::Broken);
    }

    let (head, mut body) = Response::into_parts(response);
    let mut start = Start::default();
    let mut caller_broke_it = false;
    let declared = body.size_hint().exact();
    let ended = if body.is_end_stream() {
        true
    } else if is_event_stream(&head.headers) || declared > Some(WHOLE_UP_TO as u64) {
        false
    } else {
        let give_up = declared.is_none().then(|| Instant::now() + UNDECLARED_WAIT);
        loop {
            let frame = deadlines.within(alarm.as_mut(), next_frame(&mut body, give_up)).await;
            let frame = match frame {
                Ok(None) => break false,
                Ok(Some(None)) => break true,
                Ok(Some(Some(Ok(frame)))) => frame,
                // The answer has started, so it is passed on as far as it came, and judged by its status.
                _ if deadlines.upload_failure().is_some() => {
                    caller_broke_it = true;
                    break false;
                }
                Ok(Some(Some(Err(_)))) => return Err(Failure::Broken),
                Err(failure) => return Err(failure),
            };
            deadlines.heard();
            if !start.add(frame) {
                break false;
            }
            if body.is_end_stream() {
                break true;
            }
        }
    };
    let body = if ended {
        pool.give_back(link, upload.is_finished(), deadlines.last_heard());
        AnswerBody::Whole(start.bytes())
    } else {
        let deadlines = Deadlines::new(Instant::now(), timeouts.stream, timeouts.read, upload.progress());
        AnswerBody::Stream(Box::new(Stream {
            start: start.frames(),
            body,
            link,
            pool: pool.clone(),
            deadlines,
            caller_broke_it,
            slot,
        }))
    };
    Ok(Answer { head, body })
}

/// The outer `None` means that `give_up` came first.
async fn next_frame(
    body: &mut Incoming,
    give_up: Option<Instant>,
) -> Option<Option<hyper::Result<Frame<Bytes>>>> {
    match give_up {
        Some(give_up) => Box::pin(timeout_at(give_up, body.frame())).await.ok(),
        None => Some(body.frame().await),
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
struct Start {
    first: Bytes,
    joined: BytesMut,
    trailers: Option<Frame<Bytes>>,
}

impl Start {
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
