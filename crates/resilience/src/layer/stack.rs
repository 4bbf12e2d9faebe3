//! The builder that stacks every layer in the right order.

use std::task::{Context, Poll};
use std::time::Duration;

use tower_layer::Layer;
use tower_service::Service;

use super::{
    BoxError, BreakerLayer, BreakerService, BudgetLayer, BudgetService, BulkheadLayer, BulkheadService,
    Classifier, Error, HoldSlot, ResponseFuture, RetryLayer, RetryService, TimeoutLayer, UntilResponse,
};
use crate::{Budget, Bulkhead, CircuitBreaker, DedicatedThreads, InvalidSetting, RetryPolicy};

/// Builds the whole stack: budget → breaker → retry → bulkhead → timeout → your service.
///
/// The order is fixed, whatever the order of the setters. A part that is not set does nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct ResilienceLayer<C, H = UntilResponse> {
    classifier: C,
    budget: Budget,
    breaker: CircuitBreaker,
    retry: RetryPolicy,
    bulkhead: BulkheadLayer<H>,
}

/// The service that a [`ResilienceLayer`] makes.
#[derive(Clone, Debug)]
pub struct ResilienceService<S, C, H = UntilResponse> {
    /// The breaker never waits, so the budget covers the same time inside it as around it. Inside, the
    /// breaker also gets to record the calls that the budget cuts.
    stack: BreakerService<BudgetService<Attempts<S, C, H>>, C>,
}

type Attempts<S, C, H> = RetryService<BulkheadService<S, H>, C>;

impl<C> ResilienceLayer<C> {
    /// Starts with no protection, and the [`Classifier`] that the breaker and retries will ask.
    pub fn new(classifier: C) -> Self {
        Self {
            classifier,
            budget: Budget::UNLIMITED,
            breaker: CircuitBreaker::switch_only(),
            retry: RetryPolicy::default(),
            bulkhead: BulkheadLayer::new(Bulkhead::unlimited()),
        }
    }
}

impl<C, H> ResilienceLayer<C, H> {
    /// Bounds all attempts and waits of a call together; see [`BudgetLayer`].
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Records one result per call, after its retries. Keep a clone of `breaker` to watch or switch it.
    pub fn breaker(self, breaker: CircuitBreaker) -> Self {
        Self { breaker, ..self }
    }

    /// Tries again where the classifier says so; see [`RetryLayer`].
    pub fn retry(self, retry: RetryPolicy) -> Self {
        Self { retry, ..self }
    }

    /// Runs each attempt in a slot. A call holds none while it waits to try again.
    pub fn bulkhead(mut self, bulkhead: Bulkhead) -> Self {
        (self.bulkhead.bulkhead, self.bulkhead.threads) = (bulkhead, None);
        self
    }

    /// Runs each attempt in a slot and on `threads`; see [`BulkheadLayer::on_threads`].
    pub fn bulkhead_on_threads(mut self, bulkhead: Bulkhead, threads: DedicatedThreads) -> Self {
        (self.bulkhead.bulkhead, self.bulkhead.threads) = (bulkhead, Some(threads));
        self
    }

    /// Sets how long a slot is held once there is a response, such as [`UntilBodyEnds`](crate::UntilBodyEnds).
    /// The classifier sees the response that `hold` makes.
    pub fn hold_slot<T>(self, hold: T) -> ResilienceLayer<C, T> {
        let Self { classifier, budget, breaker, retry, bulkhead } = self;
        ResilienceLayer { classifier, budget, breaker, retry, bulkhead: bulkhead.hold_slot(hold) }
    }

    /// Bounds each attempt, from when it has its slot; see [`TimeoutLayer`].
    ///
    /// # Errors
    /// If `timeout` is zero.
    pub fn timeout(mut self, timeout: Duration) -> Result<Self, InvalidSetting> {
        self.bulkhead.timeout = TimeoutLayer::new(timeout)?;
        Ok(self)
    }
}

impl<S, C: Clone, H: Clone> Layer<S> for ResilienceLayer<C, H> {
    type Service = ResilienceService<S, C, H>;

    fn layer(&self, inner: S) -> Self::Service {
        let outside_in = (
            BreakerLayer::new(self.breaker.clone(), self.classifier.clone()),
            BudgetLayer::new(self.budget),
            RetryLayer::new(self.retry, self.classifier.clone()),
            &self.bulkhead,
        );
        ResilienceService { stack: outside_in.layer(inner) }
    }
}

impl<S, C, H, Request> Service<Request> for ResilienceService<S, C, H>
where
    S: Service<Request, Response: Send + 'static, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    Request: Send + 'static,
    C: Classifier<Request, H::Response>,
    H: HoldSlot<S::Response>,
{
    type Response = H::Response;
    type Error = Error;
    type Future = ResponseFuture<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        self.stack.call(request)
    }
}
