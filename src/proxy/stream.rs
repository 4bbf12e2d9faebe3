//! Relays a streamed response. The last frame is held back until the call's charge is stored.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use paystile_engine::RECEIPT_HEADERS;
use paystile_ledger::Ending;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::reply::{Relayed, Reply};
use super::tap::Tap;
use crate::upstream::{Failure, OpenBody};

/// Clients disconnect as soon as they read an error event. Keep reading this long to learn whether the event was
/// the stream's last, since that decides the charge.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);

pub struct Relay {
    stream: Box<OpenBody>,
    tap: Tap,
    caller_is_there: bool,
    caller: mpsc::Sender<Option<Frame<Bytes>>>,
}

enum End {
    /// Holds the last frame, which is sent only once the charge is stored.
    Complete(Option<Frame<Bytes>>),
    HungUp,
    Failed(Ending),
}

impl Relay {
    pub fn new(stream: Box<OpenBody>, tap: Tap) -> (Reply, Self) {
        let (caller, frames) = mpsc::channel(1);
        (
            Reply::Relayed(Relayed { frames, flushed: false }),
            Self { stream, tap, caller_is_there: true, caller },
        )
    }

    /// `settle` is told how the stream failed, if it did, and says whether its ending was stored. If it was not,
    /// the caller sees a broken body.
    pub async fn run<F: Future<Output = bool>>(mut self, settle: impl FnOnce(Option<Ending>, Tap) -> F) {
        let end = self.pump().await;
        let OpenBody { connection, pool, deadlines, slot, .. } = *self.stream;
        drop(slot);
        let reusable = matches!(end, End::Complete(_)) && deadlines.upload_is_finished();
        pool.release(connection, reusable, deadlines.last_activity());
        if !matches!(end, End::Complete(_)) {
            self.tap.cut_short();
        }
        if deadlines.is_delayed_by_caller() {
            self.tap.overlook_error();
        }
        let failure = match end {
            End::Complete(_) | End::HungUp => None,
            End::Failed(ending) => Some(ending),
        };
        if let (true, End::Complete(last)) = (settle(failure, self.tap).await && self.caller_is_there, end) {
            for message in last.map(Some).into_iter().chain([None]) {
                drop(timeout(deadlines.read_timeout(), self.caller.send(message)).await);
            }
        }
    }

    async fn pump(&mut self) -> End {
        let OpenBody { start, body, deadlines, upload_failed, .. } = &mut *self.stream;
        let mut start = std::mem::take(start).into_iter();
        let mut timer = pin!(sleep_until(deadlines.next()));
        let mut leave_at = None;
        loop {
            if !self.caller_is_there && !self.tap.wants_the_rest() {
                let now = Instant::now();
                if !self.tap.last_event_is_error() || *leave_at.get_or_insert(now + WAIT_AFTER_ERROR) <= now {
                    return End::HungUp;
                }
            }
            let next = match start.next() {
                Some(frame) => Ok(Some(Ok(frame))),
                None if *upload_failed => return End::HungUp,
                None => tokio::select! {
                    biased;
                    next = deadlines.within(timer.as_mut(), body.frame()) => next,
                    () = self.caller.closed(), if self.caller_is_there => {
                        self.caller_is_there = false;
                        continue;
                    }
                    () = until(leave_at) => return End::HungUp,
                },
            };
            if let Ok(Some(Ok(frame))) = &next {
                self.tap.see(frame.data_ref().map_or(&[], |data| data));
            }
            let frame = match next.and_then(|frame| frame.transpose().map_err(|_| deadlines.failure_cause()))
            {
                Ok(Some(mut frame)) if frame.is_trailers() || body.is_end_stream() => {
                    if let Some(trailers) = frame.trailers_mut() {
                        RECEIPT_HEADERS.iter().for_each(|name| drop(trailers.remove(name)));
                    }

                    return End::Complete(Some(frame));
                }
                Ok(Some(frame)) => frame,
                Ok(None) => return End::Complete(None),
                // The response has begun, so a failed upload counts as the caller hanging up.
                Err(Failure::UploadUnfinished | Failure::UploadTooLarge(_)) => return End::HungUp,
                Err(Failure::TimedOut) => return End::Failed(Ending::TimedOut),
                Err(_) if deadlines.is_delayed_by_caller() => return End::HungUp,
                Err(_) => return End::Failed(Ending::Broken),
            };
            deadlines.record_activity();
            if deadlines.next() <= deadlines.last_activity() {
                return End::Failed(Ending::TimedOut);
            }
            self.caller_is_there = self.caller_is_there
                && matches!(
                    timeout(deadlines.read_timeout(), self.caller.send(Some(frame))).await,
                    Ok(Ok(()))
                );
            deadlines.waited_on_caller();
        }
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => Box::pin(sleep_until(time)).await,
        None => std::future::pending().await,
    }
}
