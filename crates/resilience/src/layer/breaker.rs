//! The circuit breaker as a layer.

use std::task::{Context, Poll};

use tokio::time::Instant;
use tower_layer::Layer;
use tower_service::Service;

use super::{BoxError, Classifier, Error, Outcome, ResponseFuture, call_when_ready};
use crate::CircuitBreaker;

/// Refuses calls while a [`CircuitBreaker`] is open, and records one result for each that it lets through.
///
/// A call that is dropped or panics records nothing. So put timeouts and budgets inside this layer, or a
/// dependency that hangs will never open the breaker.
#[derive(Clone, Debug)]
pub struct BreakerLayer<C> {
    breaker: CircuitBreaker,
    classifier: C,
}

/// The service that a [`BreakerLayer`] makes.
#[derive(Clone, Debug)]
pub struct BreakerService<S, C> {
    inner: S,
    layer: BreakerLayer<C>,
}

impl<C> BreakerLayer<C> {
    /// Every service that this layer makes shares `breaker`.
    pub fn new(breaker: CircuitBreaker, classifier: C) -> Self {
        Self { breaker, classifier }
    }
}

impl<S, C: Clone> Layer<S> for BreakerLayer<C> {
    type Service = BreakerService<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone() }
    }
}

impl<S, C, Request> Service<Request> for BreakerService<S, C>
where
    S: Service<Request, Response: Send + 'static, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    Request: Send + 'static,
    C: Classifier<Request, S::Response>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let Self { inner, layer: BreakerLayer { breaker, classifier } } = self.clone();
        ResponseFuture::new(async move {
            let permit = breaker.try_acquire()?;
            let started = Instant::now();
            let result = call_when_ready(inner, request).await;
            let outcome = match result.as_ref() {
                Err(error) if error.is_refusal() => Outcome::Ignored,
                result => classifier.outcome(result),
            };
            if outcome != Outcome::Ignored {
                permit.record(outcome == Outcome::Failure, started.elapsed());
            }
            result
        })
    }
}
