//! Puts the APIs and the pages together into one router for each listener.

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use axum::routing::post;
use http::HeaderValue;
use http::header::CACHE_CONTROL;

use crate::api::admin::AdminToken;
use crate::app::App;
use crate::{api, web};

/// The paths under `/_paystile` on the customers' listener. Every other path there is proxied.
pub fn customers(app: &Arc<App>) -> Router {
    api::customer::routes()
        .route("/_paystile/stripe", post(api::stripe::receive))
        .merge(web::portal::routes(app))
        .fallback(api::not_found)
        .method_not_allowed_fallback(api::method_not_allowed)
        .layer(axum::middleware::map_response(async |mut response: Response| {
            response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            response
        }))
        .with_state(Arc::clone(app))
}

pub fn operators(app: &Arc<App>, token: &str) -> Router {
    let token = AdminToken::new(token);
    api::admin::routes(app, token.clone()).merge(web::console::routes(app, token)).with_state(Arc::clone(app))
}
