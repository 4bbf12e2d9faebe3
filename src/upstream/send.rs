//! Gets a request to one of the upstream's servers, and waits for the head of its response.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use http::Response;
use http::request::Parts;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::{Instant, Sleep, timeout_at};

use super::arriving::Arriving;
use super::attempt::{Attempt, cancelled};
use super::connection::{Exchange, NoAnswer};
use super::deadlines::Deadlines;
use super::failure::Failure;
use super::hang_up::HangUp;
use super::http1::Fault;
use super::servers::{Server, Visit};
use super::upload::Upload;
use crate::telemetry::Span;

pub struct Sending<'a> {
    pub attempt: &'a Attempt<'a>,
    pub head: &'a Parts,
    pub upload: &'a mut Upload,
    pub deadlines: &'a mut Deadlines,
    pub timer: Pin<&'a mut Sleep>,
}

pub struct Answered {
    pub visit: Visit,
    pub response: Response<Arriving>,
    pub span: Span,
}

impl Sending<'_> {
    /// A server that could not be reached has none of the request, so the next one is tried at once.
    pub async fn run(&mut self) -> Result<Answered, Failure> {
        let Attempt { upstream, worker, span, resends, .. } = *self.attempt;
        let (mut tried, mut failure) = (SmallVec::<[usize; 2]>::new(), Failure::Unreachable);
        while let Some((index, server)) = upstream.servers.pick(&tried) {
            let path = self.head.uri.path().get(upstream.config.base_path.len()..).unwrap_or_default();
            let span = span.attempt(&self.head.method, &server.config, path, resends + tried.len() as u32);
            let visit = server.visit(worker);
            failure = match self.send_to(server, &visit, &span).await {
                Ok(response) => {
                    span.note_status(response.status().as_u16(), 400);
                    return Ok(Answered { visit, response, span });
                }
                Err(failure) => failure,
            };
            span.note_error(|| failure.name().to_owned());
            if !matches!(failure, Failure::Unreachable | Failure::ConnectTimeout) {
                break;
            }
            server.note_connecting(false);
            if self.deadlines.for_connecting(self.attempt.timeouts.connect) <= Instant::now() {
                break;
            }
            tried.push(index);
        }
        Err(failure)
    }

    async fn send_to(
        &mut self,
        server: &Server,
        visit: &Visit,
        span: &Span,
    ) -> Result<Response<Arriving>, Failure> {
        let Attempt { upstream, timeouts, only_reads, cancelled_by, .. } = *self.attempt;
        let (resendable, http2, now) = (
            only_reads && self.upload.is_repeatable(),
            upstream.config.http2,
            self.deadlines.last_activity(),
        );
        let mut open = if http2 { visit.pool.take_shared(now) } else { visit.pool.take(resendable, now) };
        loop {
            let reused = open.is_some();
            let connection = match open.take() {
                Some(connection) => connection,
                None => {
                    let connecting = Box::pin(upstream.connect(server));
                    let connection =
                        timeout_at(self.deadlines.for_connecting(timeouts.connect), connecting).await;
                    self.deadlines.record_activity();
                    connection.map_err(|_| Failure::ConnectTimeout)?.inspect(|new| visit.pool.offer(new))?
                }
            };
            if cancelled_by.is_some_and(HangUp::has_happened) {
                return Err(Failure::HungUp);
            }
            let exchange = Exchange {
                head: self.head,
                added_headers: self.attempt.added_headers,
                server: &server.config,
                span,
                threads: upstream.threads.as_ref(),
                last_read: Mutex::default(),
            };
            let mut answer = pin!(exchange.run(connection, self.upload.send().ok_or(Failure::Unreachable)?));
            after_other_ready_calls().await;
            let sent = loop {
                let waited = tokio::select! {
                    biased;
                    waited = self.deadlines.within(self.timer.as_mut(), answer.as_mut()) => waited,
                    () = cancelled(cancelled_by) => {
                        return Err(if self.upload.is_finished() { Failure::Cancelled } else { Failure::UploadUnfinished });
                    }
                };
                match waited {
                    Err(Failure::TimedOut)
                        if exchange.last_read.lock().is_some_and(|at| self.deadlines.is_put_off_by(at)) => {}
                    waited => break waited?,
                }
            };
            match sent {
                Ok(response) => return Ok(response),
                Err(NoAnswer::Unsendable) => return Err(Failure::Unreachable),
                Err(NoAnswer::Unsent(body)) => {
                    self.upload.take_back(body);
                    if !reused {
                        return Err(Failure::Unreachable);
                    }
                }
                // The upstream closed an idle connection just as the request was written.
                Err(NoAnswer::Failed(Fault::CutOff)) if reused && resendable => {}
                Err(NoAnswer::Failed(_)) => return Err(self.deadlines.failure_cause()),
            }
        }
    }
}

/// The calls that are ready then write their requests one right after another, which wakes the upstream once and
/// keeps the kernel's code in the processor's cache. Tokio's `yield_now` would also poll for I/O, and gains less.
async fn after_other_ready_calls() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
