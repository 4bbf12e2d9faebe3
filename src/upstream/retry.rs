//! Sends a call through the upstream's protections, outermost first: time budget, breaker, retry, bulkhead.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderName, HeaderValue};
use paystile_engine::{Attempts, grpc_status_in};
use paystile_resilience::{BreakerState, BulkheadSlot};
use tokio::time::{Instant, sleep, timeout};

use super::attempt::Attempt;
use super::failure::Failure;
use super::grpc::PendingResult;
use super::hang_up::HangUp;
use super::response::{ResponseBody, UpstreamResponse};
use super::upload::Upload;
use super::{Protocol, Upstream, attempt};
use crate::routing::Timeouts;
use crate::telemetry::Span;

pub struct UpstreamCall<'a> {
    pub upstream: &'a Upstream,
    /// Sent after those of the request's head.
    pub added_headers: &'a [(HeaderName, HeaderValue)],
    pub worker: usize,
    pub timeouts: Timeouts,
    /// Whether it is safe to retry a request that the upstream may already have received.
    pub repeatable: bool,
    /// Whether it changes nothing at the upstream.
    pub only_reads: bool,
    pub hang_up: &'a HangUp,
    pub cancels_on_hang_up: bool,
    pub protocol: Protocol,
    pub span: &'a Span,
}

impl UpstreamCall<'_> {
    /// The circuit breaker records one result for the call, after all retries.
    pub async fn run(
        &self,
        head: &Parts,
        upload: &mut Upload,
        attempts: &mut Attempts,
    ) -> Result<UpstreamResponse, Failure> {
        let upstream = self.upstream;
        let breaker = &upstream.breaker;
        let mut permit =
            Some(breaker.try_acquire().map_err(|open| Failure::CircuitOpen(open.retry_after()))?);
        let started = Instant::now();
        // In half-open state a slow upload would hold the only permit, so release it after `timeout.read`.
        let probe = upload.progress().filter(|_| breaker.state() == BreakerState::HalfOpen);
        let release_permit = async {
            if let Some(probe) = probe {
                Box::pin(probe.has_waited(self.timeouts.read)).await;
                permit = None;
            }
            pending::<Infallible>().await
        };
        let mut result = tokio::select! {
            biased;
            result = self.with_retries(started, head, upload, attempts) => result,
            never = release_permit => match never {},
        };
        let failure_statuses = &upstream.config.protection.failure_statuses;
        let duration = upload.time_apart_from_waiting(started);
        let failed = match &mut result {
            Ok(UpstreamResponse { body: ResponseBody::Stream(open), is_grpc: true, .. }) => {
                let (is_probe, failure_statuses) =
                    (breaker.state() == BreakerState::HalfOpen, failure_statuses.clone());
                if let Some((answer, permit)) =
                    open.grpc.as_mut().zip(permit.or_else(|| breaker.try_acquire().ok()))
                {
                    answer.breaker = Some(PendingResult { permit, duration, failure_statuses, is_probe });
                }
                return result;
            }
            Ok(UpstreamResponse { head, is_grpc: true, .. }) => {
                grpc_status_in(&head.headers).is_none_or(|status| failure_statuses.contains(status.as_http()))
            }
            Ok(response) => failure_statuses.contains(response.head.status.as_u16()),
            Err(failure) if failure.is_upstream_fault() => true,
            Err(_) => return result,
        };
        if let Some(permit) = permit.or_else(|| breaker.try_acquire().ok()) {
            permit.record(failed, duration);
        }
        result
    }

    async fn with_retries(
        &self,
        started: Instant,
        head: &Parts,
        upload: &mut Upload,
        attempts: &mut Attempts,
    ) -> Result<UpstreamResponse, Failure> {
        let protection = &self.upstream.config.protection;
        let budget_left = |upload: &Upload| match protection.budget {
            Some(budget) => budget.available().saturating_sub(upload.time_apart_from_waiting(started)),
            None => Duration::MAX,
        };
        let mut earlier = None;
        loop {
            let slot = match self.take_slot(budget_left(upload)).await {
                Ok(slot) => slot,
                Err(refusal) => return earlier.unwrap_or(Err(refusal)),
            };
            let timeouts = Timeouts { call: self.timeouts.call.min(budget_left(upload)), ..self.timeouts };
            if timeouts.call.is_zero() {
                return earlier.unwrap_or(Err(Failure::Busy));
            }
            if attempts.count > 0 {
                self.upstream.retries.inc();
            }
            attempts.count += 1;
            let attempt = Attempt {
                upstream: self.upstream,
                added_headers: self.added_headers,
                worker: self.worker,
                timeouts,
                only_reads: self.only_reads,
                cancelled_by: self.cancels_on_hang_up.then_some(self.hang_up),
                protocol: self.protocol,
                span: self.span,
                resends: attempts.count - 1,
            };
            let result = attempt::run(attempt, head, upload, slot).await;
            attempts.in_doubt |= match &result {
                Ok(response) => matches!(response.head.status.as_u16(), 502 | 504),
                Err(failure) => failure.may_have_been_sent(),
            };
            if attempts.count >= protection.retry.max_attempts() || !self.may_retry(&result, upload) {
                return result;
            }
            let wait = protection.retry.wait_after(attempts.count, fastrand::f64());
            if wait >= budget_left(upload) {
                return result;
            }
            // Keep this result in case the retry cannot start. An open stream is dropped, since it would hold its
            // bulkhead slot and connection during the wait.
            earlier = Some(result).filter(|result| {
                !matches!(result, Ok(UpstreamResponse { body: ResponseBody::Stream(_), .. }))
            });
            Box::pin(sleep(wait)).await;
        }
    }

    async fn take_slot(&self, max_wait: Duration) -> Result<BulkheadSlot, Failure> {
        let bulkhead = &self.upstream.bulkhead;
        if let Some(slot) = bulkhead.try_acquire() {
            return Ok(slot);
        }
        let Ok(Ok(slot)) = Box::pin(timeout(max_wait, bulkhead.acquire())).await else {
            return Err(Failure::Busy);
        };
        if self.hang_up.has_happened() { Err(Failure::HungUp) } else { Ok(slot) }
    }

    fn may_retry(&self, result: &Result<UpstreamResponse, Failure>, upload: &Upload) -> bool {
        let transient = match result {
            Err(Failure::Unreachable | Failure::ConnectTimeout) => return true,
            Err(failure) => failure.may_have_been_sent(),
            Ok(response) => matches!(response.head.status.as_u16(), 502..=504),
        };
        transient && self.repeatable && upload.is_repeatable()
    }
}
