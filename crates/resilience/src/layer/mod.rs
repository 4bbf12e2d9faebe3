//! The state machines as tower layers.
//!
//! Each service is always ready, and waits for a clone of its inner service during the call. So timeouts cover
//! that wait too, and a refusal never queues behind it.

mod breaker;
mod budget;
mod bulkhead;
mod classifier;
mod error;
mod hold;
mod retry;
mod stack;
mod timeout;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use tower_service::Service;

pub use self::breaker::{BreakerLayer, BreakerService};
pub use self::budget::{BudgetLayer, BudgetService};
pub use self::bulkhead::{BulkheadLayer, BulkheadService};
pub use self::classifier::{Classifier, Outcome};
pub use self::error::{BoxError, Error};
pub use self::hold::{HoldSlot, SlotBody, UntilBodyEnds, UntilResponse};
pub use self::retry::{RetryLayer, RetryService};
pub use self::stack::{ResilienceLayer, ResilienceService};
pub use self::timeout::{TimeoutLayer, TimeoutService};

/// One call through any of this crate's services. Dropping it cancels the call and frees what it held.
#[must_use = "the call starts when it is awaited"]
pub struct ResponseFuture<T>(Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>);

impl<T> ResponseFuture<T> {
    fn new(call: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        Self(Box::pin(call))
    }
}

impl<T> Future for ResponseFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for ResponseFuture<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

async fn call_when_ready<S, Request>(mut service: S, request: Request) -> Result<S::Response, Error>
where
    S: Service<Request, Error: Into<BoxError>>,
{
    poll_fn(|context| service.poll_ready(context).map_err(Error::from_inner)).await?;
    service.call(request).await.map_err(Error::from_inner)
}
