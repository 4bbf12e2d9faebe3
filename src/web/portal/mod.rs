//! The customers' portal, and the invite page.

mod guesses;
mod home;
mod join;
mod keys;
mod prices;
mod sign_in;
mod usage;

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Extension, Router};

use super::guard;
use super::layout::Area;
use crate::app::App;

pub const HOME: &str = "/_paystile/";
const AREA: Area = Area::Portal;

pub fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let pages = Router::new()
        .route("/_paystile", get(async || Redirect::to(HOME)))
        .route(HOME, get(home::show))
        .route("/_paystile/sign-in", get(sign_in::by_link).post(sign_in::by_key))
        .route("/_paystile/sign-out", post(sign_in::sign_out))
        .route("/_paystile/prices", get(prices::show))
        .route("/_paystile/usage", get(usage::search))
        .route("/_paystile/usage.csv", get(usage::export))
        .route("/_paystile/usage/{id}", get(usage::show))
        .route("/_paystile/keys", get(keys::show).post(keys::issue))
        .route("/_paystile/keys/{id}/rotate", post(keys::rotate))
        .route("/_paystile/keys/{id}/revoke", post(keys::revoke))
        .route("/_paystile/join", get(join::show).layer(Extension(Arc::new(guesses::Guesses::default()))));
    guard::around(pages, app, AREA)
}
