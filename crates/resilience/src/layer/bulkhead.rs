//! Both kinds of bulkhead as a layer.

use std::panic::resume_unwind;
use std::task::{Context, Poll};

use tokio_util::task::AbortOnDropHandle;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    BoxError, Error, HoldSlot, ResponseFuture, TimeoutLayer, UntilResponse, budget, call_when_ready,
};
use crate::{Bulkhead, DedicatedThreads};

/// Runs each attempt in a slot of a [`Bulkhead`], or refuses it with [`Error::BulkheadFull`].
#[derive(Clone, Debug)]
pub struct BulkheadLayer<H = UntilResponse> {
    pub(super) bulkhead: Bulkhead,
    pub(super) threads: Option<DedicatedThreads>,
    /// Starts once the slot is taken, yet runs on the caller's side, where a blocked thread cannot stall it.
    pub(super) timeout: TimeoutLayer,
    hold: H,
}

/// The service that a [`BulkheadLayer`] makes.
#[derive(Clone, Debug)]
pub struct BulkheadService<S, H = UntilResponse> {
    inner: S,
    layer: BulkheadLayer<H>,
}

impl BulkheadLayer {
    /// Attempts run on the caller's task. Every service that this layer makes shares `bulkhead`.
    pub fn new(bulkhead: Bulkhead) -> Self {
        Self { bulkhead, threads: None, timeout: TimeoutLayer::UNLIMITED, hold: UntilResponse }
    }

    /// Attempts run on `threads`. One that blocks its thread keeps its slot until it stops, even if the
    /// caller has left, so work cannot pile up. A panic reaches the caller.
    pub fn on_threads(bulkhead: Bulkhead, threads: DedicatedThreads) -> Self {
        Self { threads: Some(threads), ..Self::new(bulkhead) }
    }
}

impl<H> BulkheadLayer<H> {
    /// Sets how long a slot is held once there is a response; the default is [`UntilResponse`].
    pub fn hold_slot<T>(self, hold: T) -> BulkheadLayer<T> {
        BulkheadLayer { bulkhead: self.bulkhead, threads: self.threads, timeout: self.timeout, hold }
    }
}

impl<S, H: Clone> Layer<S> for BulkheadLayer<H> {
    type Service = BulkheadService<S, H>;

    fn layer(&self, inner: S) -> Self::Service {
        BulkheadService { inner, layer: self.clone() }
    }
}

impl<S, H, Request> Service<Request> for BulkheadService<S, H>
where
    S: Service<Request, Response: Send + 'static, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
    Request: Send + 'static,
    H: HoldSlot<S::Response>,
{
    type Response = H::Response;
    type Error = Error;
    type Future = ResponseFuture<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let Self { inner, layer: BulkheadLayer { bulkhead, threads, timeout, hold } } = self.clone();
        ResponseFuture::new(async move {
            let slot = budget::while_queued(bulkhead.acquire()).await?;
            let attempt = async move { Ok((call_when_ready(inner, request).await?, slot)) };
            let (response, slot) = match threads {
                Some(threads) => timeout.bound(run_on(threads, attempt)).await?,
                None => timeout.bound(attempt).await?,
            };
            Ok(hold.hold(response, slot))
        })
    }
}

async fn run_on<T: Send + 'static>(
    threads: DedicatedThreads,
    attempt: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    AbortOnDropHandle::new(threads.spawn(attempt)).await.unwrap_or_else(|stopped| {
        match stopped.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(cancelled) => Err(Error::from_inner(cancelled)),
        }
    })
}
