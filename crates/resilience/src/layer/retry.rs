//! Retries as a layer.

use std::task::{Context, Poll};

use tokio::time::sleep;
use tower_layer::Layer;
use tower_service::Service;

use super::{BoxError, Classifier, Error, ResponseFuture, budget, call_when_ready};
use crate::RetryPolicy;

/// Tries again where the [`Classifier`] says so, and answers with the last result.
///
/// Inside a [`BudgetLayer`](crate::BudgetLayer), it answers at once if the next wait would outlast the budget.
#[derive(Clone, Debug)]
pub struct RetryLayer<C> {
    policy: RetryPolicy,
    classifier: C,
}

/// The service that a [`RetryLayer`] makes.
#[derive(Clone, Debug)]
pub struct RetryService<S, C> {
    inner: S,
    layer: RetryLayer<C>,
}

impl<C> RetryLayer<C> {
    /// `policy` says how often and when; `classifier` says whether.
    pub fn new(policy: RetryPolicy, classifier: C) -> Self {
        Self { policy, classifier }
    }
}

impl<S, C: Clone> Layer<S> for RetryLayer<C> {
    type Service = RetryService<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

impl<S, C, Request> Service<Request> for RetryService<S, C>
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

    fn call(&mut self, mut request: Request) -> Self::Future {
        let Self { inner, layer: RetryLayer { policy, classifier } } = self.clone();
        ResponseFuture::new(async move {
            for attempt in 1..policy.max_attempts() {
                let Some(copy) = classifier.try_clone(&request) else { break };
                let result = call_when_ready(inner.clone(), request).await;
                let wait = policy.wait_after(attempt, fastrand::f64());
                if result.as_ref().is_err_and(Error::is_refusal)
                    || !classifier.is_retryable(&copy, result.as_ref())
                    || !budget::outlasts(wait)
                {
                    return result;
                }
                // The response may hold a bulkhead slot and a connection.
                drop(result);
                sleep(wait).await;
                request = copy;
            }
            call_when_ready(inner, request).await
        })
    }
}
