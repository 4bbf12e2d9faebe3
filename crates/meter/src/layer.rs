//! The tower layer. The outermost one that a request meets settles its call, and the first with a price admits it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, StatusCode};
use paystile_engine::is_preflight;
use paystile_ledger::{Credits, Ending};
use tower_layer::Layer;
use tower_service::Service;
use tracing::Instrument;

use crate::admit::RequestState;
use crate::{Error, Meter};

/// Made by [`Meter::price`] and [`Meter::final_status`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MeterLayer {
    meter: Meter,
    price: Option<Credits>,
    name: Option<Arc<str>>,
}

/// A service inside a [`MeterLayer`].
#[derive(Clone, Debug)]
pub struct Metered<S> {
    layer: MeterLayer,
    inner: S,
}

impl Meter {
    /// A layer that lets in only calls with a key and enough credits, and charges them this price.
    ///
    /// A request is one call, however many prices it meets: the first applies.
    pub fn price(&self, credits: u32) -> MeterLayer {
        MeterLayer { meter: self.clone(), price: Credits::new(credits.into()).ok(), name: None }
    }

    /// A layer that has the prices inside it charged by the response that it sees, and not by their own.
    ///
    /// Put it around any middleware that changes a status or sets a timeout. By itself it asks for no key and
    /// charges nothing.
    pub fn final_status(&self) -> MeterLayer {
        MeterLayer { meter: self.clone(), price: None, name: None }
    }
}

impl MeterLayer {
    /// Names a price's route, for usage rows and for keys that are limited to some routes.
    ///
    /// Without a name, the route is axum's matched path, such as `/devices/{id}`, or else `unnamed`.
    pub fn named(self, route: &str) -> Self {
        Self { name: Some(route.into()), ..self }
    }

    async fn serve<S>(
        &self,
        state: &Arc<RequestState>,
        mut inner: S,
        mut request: Request<Body>,
    ) -> Result<Response, S::Error>
    where
        S: Service<Request<Body>, Response: IntoResponse>,
    {
        if let Some(price) = self.price {
            // A preflight is free, so it must not reach a handler.
            if is_preflight(&request) {
                return Ok(StatusCode::NO_CONTENT.into_response());
            }
            request = match state.admit(price, self.name.as_deref(), request).await {
                Ok(request) => request,
                Err(problem) => return Ok(Error(problem).into_response()),
            };
        }
        let answer = async move { inner.call(request).await.map(IntoResponse::into_response) };
        AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(|_| {
            state.end_as(Ending::Answered(500));
            Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response())
        })
    }
}

impl<S> Layer<S> for MeterLayer {
    type Service = Metered<S>;

    fn layer(&self, inner: S) -> Metered<S> {
        Metered { layer: self.clone(), inner }
    }
}

impl<S, B> Service<Request<B>> for Metered<S>
where
    S: Service<Request<Body>, Response: IntoResponse, Error: Send, Future: Send> + Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The service that was polled is the one that is ready.
        let unpolled = self.clone();
        let Self { layer, inner } = std::mem::replace(self, unpolled);
        let mut request = request.map(Body::new);
        let begun =
            request.extensions().get::<Arc<RequestState>>().filter(|state| state.meter.is(&layer.meter));
        if let Some(state) = begun.cloned() {
            return Box::pin(async move { layer.serve(&state, inner, request).await });
        }
        Box::pin(async move {
            let state = Arc::new(RequestState::new(layer.meter.clone(), &request));
            request.extensions_mut().insert(Arc::clone(&state));
            let _hang_up = state.caller_gone.clone().drop_guard();
            let work = layer.meter.work().clone();
            // In a task of its own, since a server drops this future when the caller hangs up.
            let call = async move {
                let answer = layer.serve(&state, inner, request).await;
                state.settle(answer).await
            };
            let finished = work.spawn(call.in_current_span()).await;
            finished.unwrap_or_else(|_| Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()))
        })
    }
}
