//! The admin API. Its handlers only translate between HTTP and the engine, which has the rules.

mod charges;
mod customers;
mod grants;
pub mod import;
mod keys;
mod openapi;
mod payments;
mod refunds;
mod repayments;
mod search_index;
mod service;
pub mod statements;
mod token;
pub mod upstreams;
mod usage;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use paystile_engine::{Code, Problem};
pub use token::AdminToken;
use utoipa_axum::router::OpenApiRouter;

use crate::api::{self, ApiResult};
use crate::app::App;

type Routes = OpenApiRouter<Arc<App>>;
type Shared = State<Arc<App>>;

pub fn routes(token: AdminToken) -> Router<Arc<App>> {
    let (guarded, description) = Routes::new()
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
        .merge(service::guarded_routes())
        .split_for_parts();
    let (open, open_description) = service::open_routes().split_for_parts();
    let description = openapi::describe(description, open_description);

    guarded
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], description)))
        .route_layer(middleware::from_fn(refuse_parameters_of_writes))
        .fallback(api::not_found)
        .method_not_allowed_fallback(api::method_not_allowed)
        .layer(middleware::from_fn_with_state(token, require_token))
        .merge(open.method_not_allowed_fallback(api::method_not_allowed))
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

async fn require_token(State(token): State<AdminToken>, request: Request, next: Next) -> ApiResult<Response> {
    match request.headers().get(AUTHORIZATION).and_then(paystile_engine::credential) {
        Some(offered) if token.matches(offered) => Ok(next.run(request).await),
        Some(_) => {
            Err(Problem::new(Code::InvalidKey, "This is not the admin token. Check PAYSTILE_ADMIN_TOKEN.")
                .into())
        }
        None => {
            Err(Problem::new(Code::MissingKey, "Send the admin token as `Authorization: Bearer TOKEN`.")
                .into())
        }
    }
}
