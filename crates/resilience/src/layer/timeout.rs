//! One attempt's timeout as a layer.

use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::timeout;
use tower_layer::Layer;
use tower_service::Service;

use super::{BoxError, Error, ResponseFuture, call_when_ready};
use crate::setting::{InvalidSetting, require};

/// Cuts an attempt with [`Error::Timeout`] unless its response has arrived in time. A body that follows the
/// response is not covered.
#[derive(Clone, Copy, Debug)]
pub struct TimeoutLayer {
    limit: Duration,
}

/// The service that a [`TimeoutLayer`] makes.
#[derive(Clone, Debug)]
pub struct TimeoutService<S> {
    inner: S,
    layer: TimeoutLayer,
}

impl TimeoutLayer {
    pub(super) const UNLIMITED: Self = Self { limit: Duration::MAX };

    /// Gives each attempt `timeout`, which includes the wait for the inner service to be ready.
    ///
    /// # Errors
    /// If it is zero.
    pub fn new(timeout: Duration) -> Result<Self, InvalidSetting> {
        require(!timeout.is_zero(), "timeout", "above zero", timeout)?;
        Ok(Self { limit: timeout })
    }

    pub(super) async fn bound<T>(self, attempt: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        timeout(self.limit, attempt).await.unwrap_or(Err(Error::Timeout))
    }
}

impl<S> Layer<S> for TimeoutLayer {
    type Service = TimeoutService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        TimeoutService { inner, layer: *self }
    }
}

impl<S, Request> Service<Request> for TimeoutService<S>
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
        let Self { inner, layer } = self.clone();
        ResponseFuture::new(async move { layer.bound(call_when_ready(inner, request)).await })
    }
}
