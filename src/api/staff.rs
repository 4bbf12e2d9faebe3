//! The operator behind a request, and the one check of their role, for the admin API and the console alike.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::MethodRouter;
use http::Extensions;
use http::request::Parts;
use paystile_engine::{Action, Engine, Operator, Problem};

use super::{ApiError, ApiResult};
use crate::app::App;

/// The engine, recording its changes as those of the request's operator.
pub struct Staff(pub Engine);

impl FromRequestParts<Arc<App>> for Staff {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        Ok(Self(app.engine.for_operator(operator(&parts.extensions)?.clone())))
    }
}

fn operator(extensions: &Extensions) -> Result<&Operator, Problem> {
    extensions.get().ok_or_else(|| Problem::forbidden("Only an operator may do this."))
}

/// Lets through only an operator who may do one of `actions`.
pub fn only_for(actions: &'static [Action], handlers: MethodRouter<Arc<App>>) -> MethodRouter<Arc<App>> {
    handlers.route_layer(middleware::from_fn(
        async move |request: Request, next: Next| -> ApiResult<Response> {
            operator(request.extensions())?.role.require(actions)?;
            Ok(next.run(request).await)
        },
    ))
}
