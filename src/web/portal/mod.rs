//! The customers' portal, and the pages for strangers: pricing, sign-up and invite codes.

mod home;
mod join;
mod keys;
mod prices;
mod pricing;
mod search;
mod session;
mod sign_in;
mod signup;
mod team;
mod usage;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Router, middleware};
use http::HeaderMap;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use paystile_engine::Problem;

use super::guesses::Guesses;
use super::layout::Area;
use super::{PageResult, Shared, guard, submission};
use crate::app::App;
use crate::mail::{CONFIRM_PATH, SIGN_IN_PATH};

pub const HOME: &str = "/_paystile/";
const AREA: Area = Area::Portal;

pub fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let throttle = || Extension(Arc::new(Guesses::default()));
    let pages = Router::new()
        .route(HOME, get(home::show))
        .route("/_paystile/search", get(search::show))
        .route(signup::WELCOME_PATH, get(signup::welcome))
        .route("/_paystile/prices", get(prices::show))
        .route("/_paystile/usage", get(usage::search))
        .route("/_paystile/usage.csv", get(usage::export))
        .route("/_paystile/usage/{id}", get(usage::show))
        .route("/_paystile/keys", get(keys::show).post(keys::issue))
        .route("/_paystile/keys/{id}/edit", get(keys::edit).post(keys::change))
        .route("/_paystile/keys/{id}/rotate", post(keys::rotate))
        .route("/_paystile/keys/{id}/revoke", post(keys::revoke))
        .route("/_paystile/team", get(team::show).post(team::invite))
        .route("/_paystile/users/{id}/remove", get(team::ask).post(team::remove));
    let open_forms = Router::new()
        .route(SIGN_IN_PATH, get(sign_in::show).post(sign_in::submit).layer(throttle()))
        .route(signup::PATH, get(signup::show).post(signup::submit).layer(throttle()))
        .route(CONFIRM_PATH, get(signup::ask).post(signup::confirm));
    let pages = submission::around(pages, app, AREA)
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), sign_in::require))
        .merge(submission::around(open_forms, app, AREA))
        .route("/_paystile", get(async || Redirect::to(HOME)))
        .route("/_paystile/sign-out", post(session::sign_out))
        .route("/_paystile/pricing", get(pricing::show))
        .route("/_paystile/join", get(join::show).layer(throttle()))
        .route(&AREA.asset("logo"), get(logo))
        .route("/_paystile/{*rest}", any(not_found));
    guard::around(pages, app, AREA)
}

/// A browser gets a page, and a program gets the API's answer.
async fn not_found(headers: HeaderMap) -> Response {
    let mut response = crate::api::not_found().await.into_response();
    if !headers
        .get(ACCEPT)
        .and_then(|types| types.to_str().ok())
        .is_some_and(|types| types.contains("text/html"))
    {
        response.extensions_mut().remove::<Problem>();
    }
    response
}

async fn logo(State(app): Shared) -> PageResult {
    let logo = app.snapshot.load().config.brand.logo.clone().ok_or_else(|| Problem::not_found("logo"))?;
    Ok(([(CONTENT_TYPE, logo.media_type), (CACHE_CONTROL, "max-age=300")], logo.bytes).into_response())
}
