//! The customers' portal, and the pages for strangers: pricing, sign-up and invite codes.

mod guesses;
mod home;
mod join;
mod keys;
mod prices;
mod pricing;
mod session;
mod sign_in;
mod signup;
mod team;
mod usage;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use guesses::Guesses;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use paystile_engine::Problem;

use super::layout::Area;
use super::{PageResult, Shared, guard};
use crate::app::App;
use crate::mail::{CONFIRM_PATH, SIGN_IN_PATH};

pub const HOME: &str = "/_paystile/";
const AREA: Area = Area::Portal;

pub fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let throttle = || Extension(Arc::new(Guesses::default()));
    let pages = Router::new()
        .route(HOME, get(home::show))
        .route("/_paystile/prices", get(prices::show))
        .route("/_paystile/usage", get(usage::search))
        .route("/_paystile/usage.csv", get(usage::export))
        .route("/_paystile/usage/{id}", get(usage::show))
        .route("/_paystile/keys", get(keys::show).post(keys::issue))
        .route("/_paystile/keys/{id}/edit", get(keys::edit).post(keys::change))
        .route("/_paystile/keys/{id}/rotate", post(keys::rotate))
        .route("/_paystile/keys/{id}/revoke", post(keys::revoke))
        .route("/_paystile/team", get(team::show).post(team::invite))
        .route("/_paystile/users/{id}/remove", get(team::ask).post(team::remove))
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), sign_in::require))
        .route("/_paystile", get(async || Redirect::to(HOME)))
        .route(SIGN_IN_PATH, get(sign_in::show).post(sign_in::submit).layer(throttle()))
        .route("/_paystile/sign-out", post(session::sign_out))
        .route("/_paystile/pricing", get(pricing::show))
        .route(signup::PATH, get(signup::show).post(signup::submit).layer(throttle()))
        .route(CONFIRM_PATH, get(signup::ask).post(signup::confirm))
        .route("/_paystile/join", get(join::show).layer(throttle()))
        .route(&AREA.asset("logo"), get(logo));
    guard::around(pages, app, AREA)
}

async fn logo(State(app): Shared) -> PageResult {
    let logo = app.snapshot.load().config.brand.logo.clone().ok_or_else(|| Problem::not_found("logo"))?;
    Ok(([(CONTENT_TYPE, logo.media_type), (CACHE_CONTROL, "max-age=300")], logo.bytes).into_response())
}
