//! The operator's console.

mod account;
mod attention;
mod bulk_refund;
mod customers;
mod earnings;
mod overview;
mod repayments;
mod sign_in;
mod statements;
mod usage;

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
pub use sign_in::signed_in_path;

use super::guard;
use super::layout::Area;
use crate::api::admin::AdminToken;
use crate::app::App;

pub const HOME: &str = "/console/";
const AREA: Area = Area::Console;

pub fn routes(app: &Arc<App>, token: AdminToken) -> Router<Arc<App>> {
    let pages = Router::new()
        .route(HOME, get(overview::show))
        .route("/console/upstreams/{id}/open", post(overview::force_open))
        .route("/console/upstreams/{id}/close", post(overview::close))
        .route("/console/customers", get(customers::list))
        .route("/console/customers/new", get(customers::blank).post(customers::create))
        .route("/console/customers/{id}", get(account::show))
        .route("/console/customers/{id}/edit", get(customers::edit).post(customers::change))
        .route("/console/customers/{id}/suspend", post(customers::suspend))
        .route("/console/customers/{id}/activate", post(customers::activate))
        .route("/console/customers/{id}/grants", post(account::grant))
        .route("/console/customers/{id}/repayments", post(account::repay))
        .route("/console/customers/{id}/keys", post(account::issue_key))
        .route("/console/customers/{id}/sign-in-link", post(account::sign_in_link))
        .route("/console/grants/{id}/expire", post(account::expire_grant))
        .route("/console/keys/{id}/rotate", post(account::rotate_key))
        .route("/console/keys/{id}/revoke", post(account::revoke_key))
        .route("/console/usage", get(usage::search))
        .route("/console/usage.csv", get(usage::export))
        .route("/console/usage/refund", get(bulk_refund::preview).post(bulk_refund::refund))
        .route("/console/usage/{id}", get(usage::show))
        .route("/console/usage/{id}/refund", post(usage::refund))
        .route("/console/usage/{id}/happened", post(usage::happened))
        .route("/console/usage/{id}/did-not-happen", post(usage::did_not_happen))
        .route("/console/attention", get(attention::show))
        .route("/console/attention/webhooks/{id}", post(attention::resend))
        .route("/console/attention/payments/{id}", get(attention::payment).post(attention::assign))
        .route("/console/attention/payments/{id}/dismiss", post(attention::dismiss))
        .route("/console/statements", get(statements::show))
        .route("/console/statements.csv", get(statements::export))
        .route("/console/{*rest}", get(crate::api::not_found))
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), sign_in::require))
        .route("/console/sign-in", get(sign_in::show).post(sign_in::submit))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console", get(async || Redirect::to(HOME)))
        .route("/", get(async || Redirect::to(HOME)))
        .route_layer(Extension(token));
    guard::around(pages, app, AREA)
}
