//! The total budget as a layer.

use std::cell::Cell;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_layer::Layer;
use tower_service::Service;

use super::{BoxError, Error, ResponseFuture, call_when_ready};
use crate::{Budget, BulkheadFull};

struct Spending {
    started: Instant,
    available: Duration,
    queued: Cell<bool>,
}

tokio::task_local! {
    /// How inner layers learn of the budget, since a request of any type has nowhere to carry it.
    static SPENDING: Spending;
}

/// Whether the running call's budget, if it has one, leaves time after `wait`.
pub(super) fn outlasts(wait: Duration) -> bool {
    SPENDING.try_with(|call| call.started.elapsed().saturating_add(wait) < call.available).unwrap_or(true)
}

/// Awaits `queue` such that a budget which ends meanwhile is blamed on the bulkhead, not the dependency.
pub(super) async fn while_queued<T>(queue: impl Future<Output = T>) -> T {
    let mark = |queued| SPENDING.try_with(|call| call.queued.set(queued)).unwrap_or(());
    mark(true);
    let answer = queue.await;
    mark(false);
    answer
}

/// Bounds all attempts and waits of a call together, and cuts the running one with [`Error::BudgetSpent`].
#[derive(Clone, Copy, Debug)]
pub struct BudgetLayer {
    budget: Budget,
}

/// The service that a [`BudgetLayer`] makes.
#[derive(Clone, Debug)]
pub struct BudgetService<S> {
    inner: S,
    budget: Budget,
}

impl BudgetLayer {
    /// Gives each call `budget`, from when it is first polled.
    pub fn new(budget: Budget) -> Self {
        Self { budget }
    }
}

impl<S> Layer<S> for BudgetLayer {
    type Service = BudgetService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        BudgetService { inner, budget: self.budget }
    }
}

impl<S, Request> Service<Request> for BudgetService<S>
where
    S: Service<Request, Response: Send + 'static, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    Request: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (inner, available) = (self.inner.clone(), self.budget.available());
        ResponseFuture::new(async move {
            let spending = Spending { started: Instant::now(), available, queued: Cell::new(false) };
            SPENDING.scope(spending, cut_after(available, call_when_ready(inner, request))).await
        })
    }
}

async fn cut_after<T>(available: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::select! {
        // The deadline comes first, so that a task which wakes late starts no attempt.
        biased;
        () = sleep(available) => {
            let queued = SPENDING.with(|call| call.queued.get());
            Err(if queued { BulkheadFull.into() } else { Error::BudgetSpent })
        }
        result = call => result,
    }
}
