//! An upstream's open response body, as the source of a relayed stream.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use paystile_engine::{BodySource, Next};
use paystile_ledger::Ending;
use tokio::time::{Sleep, sleep_until};

use crate::upstream::{Failure, OpenBody};

pub struct UpstreamBody {
    open: Box<OpenBody>,
    start: std::vec::IntoIter<Frame<Bytes>>,
    timer: Pin<Box<Sleep>>,
}

impl UpstreamBody {
    pub fn new(mut open: Box<OpenBody>) -> Self {
        let start = std::mem::take(&mut open.start).into_iter();
        Self { timer: Box::pin(sleep_until(open.deadlines.next())), start, open }
    }
}

impl BodySource for UpstreamBody {
    async fn next(&mut self) -> Next {
        let OpenBody { body, deadlines, upload_failed, .. } = &mut *self.open;
        let next = match self.start.next() {
            Some(frame) => Ok(Some(Ok(frame))),
            None if *upload_failed => return Next::HungUp,
            None => deadlines.within(self.timer.as_mut(), body.frame()).await,
        };
        match next.and_then(|frame| frame.transpose().map_err(|_| deadlines.failure_cause())) {
            Ok(Some(frame)) if frame.is_trailers() || body.is_end_stream() => Next::End(Some(frame)),
            Ok(Some(frame)) => {
                deadlines.record_activity();
                let is_late = deadlines.next() <= deadlines.last_activity();
                if is_late { Next::Failed(Ending::TimedOut) } else { Next::Frame(frame) }
            }
            Ok(None) => Next::End(None),
            // The response has begun, so a failed upload counts as the caller hanging up.
            Err(Failure::UploadUnfinished | Failure::UploadTooLarge(_)) => Next::HungUp,
            Err(Failure::TimedOut) => Next::Failed(Ending::TimedOut),
            Err(_) if deadlines.is_delayed_by_caller() => Next::HungUp,
            Err(_) => Next::Failed(Ending::Broken),
        }
    }

    fn max_stall(&self) -> Duration {
        self.open.deadlines.read_timeout()
    }

    fn passed_on(&mut self) {
        self.open.deadlines.waited_on_caller();
    }

    fn is_held_up_by_caller(&self) -> bool {
        self.open.deadlines.is_delayed_by_caller()
    }

    fn close(self, is_complete: bool) {
        let OpenBody { connection, pool, deadlines, slot, .. } = *self.open;
        drop(slot);
        pool.release(connection, is_complete && deadlines.upload_is_finished(), deadlines.last_activity());
    }
}
