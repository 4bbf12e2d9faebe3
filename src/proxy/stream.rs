//! An upstream's open response body, as the source of a relayed stream.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use paystile_engine::{BodySource, Next, grpc_status_in};
use paystile_ledger::Ending;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::routing::Route;
use crate::upstream::attempt::is_event_stream;
use crate::upstream::{Failure, OpenBody};

pub struct UpstreamBody {
    open: Box<OpenBody>,
    start: std::vec::IntoIter<Frame<Bytes>>,
    timer: Pin<Box<Sleep>>,
    heartbeat: Option<Duration>,
    /// Once some of a gRPC answer has come, whether its request was a stream then.
    was_answered_while_streaming: Option<bool>,
}

impl UpstreamBody {
    pub fn new(mut open: Box<OpenBody>, route: &Route, headers: &HeaderMap) -> Self {
        let start = std::mem::take(&mut open.start).into_iter();
        let takes_comments = || {
            is_event_stream(headers)
                && ![CONTENT_ENCODING, CONTENT_LENGTH].iter().any(|name| headers.contains_key(name))
        };
        let (timer, heartbeat) =
            (Box::pin(sleep_until(open.deadlines.next())), route.heartbeat.filter(|_| takes_comments()));
        Self { timer, start, open, heartbeat, was_answered_while_streaming: None }
    }

    /// Notes the first message, and gives the breaker its result.
    fn follow_grpc(&mut self, next: &Next) {
        let has_data = matches!(next, Next::Frame(frame) | Next::End(Some(frame)) if frame.data_ref().is_some_and(|data| !data.is_empty()));
        if has_data {
            self.was_answered_while_streaming.get_or_insert_with(|| self.open.deadlines.upload_is_a_stream());
        }
        let is_provoked = self.is_held_up_by_caller();
        let Some(answer) = &mut self.open.grpc else { return };
        let status = if let Next::End(Some(last)) = next {
            last.trailers_ref().and_then(grpc_status_in)
        } else {
            None
        };
        if matches!(next, Next::End(_) | Next::Failed(_)) {
            answer.span.note_grpc_status(status);
        }
        let Some(result) =
            answer.breaker.take_if(|result| result.is_probe || !matches!(next, Next::Frame(_)))
        else {
            return;
        };
        match (next, status) {
            (Next::HungUp, _) => {}
            (Next::Frame(_), _) => result.record(false),
            _ if is_provoked => result.record(false),
            (_, Some(status)) => result.record_status(status.as_http()),
            (_, None) => result.record(true),
        }
    }

    async fn read(&mut self) -> Next {
        let OpenBody { body, deadlines, upload_failed, .. } = &mut *self.open;
        let next = match self.start.next() {
            Some(frame) => Ok(Some(Ok(frame))),
            None if *upload_failed => return Next::HungUp,
            None => deadlines.within(self.timer.as_mut(), body.frame()).await,
        };
        match next.and_then(|frame| frame.transpose().map_err(|_| deadlines.failure_cause())) {
            Ok(Some(frame)) if frame.is_trailers() || self.start.len() == 0 && body.is_end_stream() => {
                Next::End(Some(frame))
            }
            Ok(Some(frame)) => {
                deadlines.record_activity();
                let is_late = deadlines.next() <= deadlines.last_activity();
                if is_late { Next::Failed(Ending::TimedOut) } else { Next::Frame(frame) }
            }
            Ok(None) => Next::End(None),
            // The response has begun, so a failed upload counts as the caller hanging up.
            Err(Failure::UploadUnfinished | Failure::UploadTooLarge(_)) => Next::HungUp,
            Err(Failure::TimedOut) => Next::Failed(Ending::TimedOut),
            Err(_) if self.is_held_up_by_caller() => Next::HungUp,
            Err(_) => Next::Failed(Ending::Broken),
        }
    }
}

impl BodySource for UpstreamBody {
    async fn next(&mut self) -> Next {
        let next = self.read().await;
        if self.open.grpc.is_none() {
            return next;
        }
        // A subscription has no end of its own, so a timeout is how it ends, and no failure of the server's.
        let next = match next {
            Next::Failed(Ending::TimedOut) if self.was_answered_while_streaming.is_some() => Next::HungUp,
            Next::Failed(_) if self.is_held_up_by_caller() => Next::HungUp,
            other => other,
        };
        self.follow_grpc(&next);
        next
    }

    fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat
    }

    fn max_stall(&self) -> Duration {
        self.open.deadlines.read_timeout()
    }

    fn passed_on(&mut self) {
        self.open.deadlines.waited_on_caller();
    }

    fn is_held_up_by_caller(&self) -> bool {
        let Some(answer) = &self.open.grpc else { return self.open.deadlines.is_delayed_by_caller() };
        answer.deadline.is_some_and(|deadline| deadline <= Instant::now())
            || self
                .was_answered_while_streaming
                .is_some_and(|was| was || self.open.deadlines.is_delayed_by_caller())
    }

    fn close(self) {
        let OpenBody { body, visit, deadlines, slot, .. } = *self.open;
        drop(slot);
        visit.end(body, deadlines.last_activity());
    }
}
