//! The admin API. Its handlers only translate between HTTP and the engine, which has the rules.

pub mod audit;
mod authentication;
mod charges;
mod customers;
mod grants;
pub mod import;
mod keys;
mod mail;
mod operators;
mod payments;
mod refunds;
mod repayments;
mod routes;
mod search_index;
mod service;
pub mod statements;
mod token;
pub mod upstreams;
mod usage;
mod users;
mod webhooks;

use std::sync::Arc;

use authentication::{Tokens, require_token};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use http::header::CONTENT_TYPE;
use paystile_engine::{Action, Problem};
use routes::Routes;
use serde_json::json;
pub use token::AdminToken;
use utoipa::openapi::OpenApi;

use crate::api::{self, ApiResult, openapi};
use crate::app::App;

type Shared = State<Arc<App>>;

pub fn routes(app: &App, token: AdminToken) -> Router<Arc<App>> {
    let (guarded, description) = Routes::default()
        .merge(customers::routes())
        .merge(search_index::routes())
        .merge(import::routes())
        .merge(keys::routes())
        .merge(grants::routes())
        .merge(charges::routes())
        .merge(refunds::routes())
        .merge(repayments::routes())
        .merge(statements::routes())
        .merge(usage::routes())
        .merge(upstreams::routes())
        .merge(payments::routes())
        .merge(webhooks::routes())
        .merge(users::routes())
        .merge(mail::routes())
        .merge(operators::routes())
        .merge(audit::routes())
        .merge(service::guarded_routes())
        .into_router()
        .split_for_parts();
    let (open, open_description) = service::open_routes().split_for_parts();
    let description = describe(description, open_description);

    guarded
        .route(
            "/openapi.json",
            api::staff::only_for(
                &[Action::Read],
                get(async move || ([(CONTENT_TYPE, "application/json")], description)),
            ),
        )
        .route_layer(middleware::from_fn(refuse_parameters_of_writes))
        .fallback(api::not_found)
        .method_not_allowed_fallback(api::method_not_allowed)
        .layer(middleware::from_fn_with_state(Tokens::new(app.engine.clone(), token), require_token))
        .merge(open.method_not_allowed_fallback(api::method_not_allowed))
}

/// The routes of `open` need no token.
fn describe(mut guarded: OpenApi, open: OpenApi) -> String {
    let open_paths: Vec<String> = open.paths.paths.keys().cloned().collect();
    guarded.merge(open);
    let advice = "Write whole numbers with no fraction: `5`, never `5.0`.";
    let mut document = openapi::describe(guarded, "Paystile admin API", advice);
    document["components"]["securitySchemes"] = json!({"admin_token": {"type": "http", "scheme": "bearer"}});
    for (_, operation) in openapi::operations(&mut document).filter(|(path, _)| !open_paths.contains(path)) {
        operation["security"] = json!([{"admin_token": []}]);
    }
    document.to_string()
}

/// Ignoring `?dry_run=true` or `?grace=1h` would do what the caller meant to prevent.
async fn refuse_parameters_of_writes(request: Request, next: Next) -> ApiResult<Response> {
    let query = request.uri().query().filter(|_| !request.method().is_safe()).unwrap_or_default();
    let first = form_urlencoded::parse(query.as_bytes()).next().map(|(name, _)| name.into_owned());
    match first {
        Some(name) => {
            Err(Problem::invalid(&name, "is refused: a write takes its fields in a JSON body").into())
        }
        None => Ok(next.run(request).await),
    }
}
