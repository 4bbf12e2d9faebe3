//! Middleware for every page: the origin check, the last form's reply, error pages and security headers.
//! It also serves the assets.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use maud::html;
use paystile_engine::Problem;

use super::cookie::Cookie;
use super::layout::Area;
use super::submission::receipt;
use super::{Fields, Ui, language};
use crate::app::App;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data: https:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("vary", "Accept-Language, Cookie"),
];

pub fn around(pages: Router<Arc<App>>, app: &Arc<App>, area: Area) -> Router<Arc<App>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=300")], text))
    };
    pages
        .route(&area.asset("style.css"), asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route(
            &area.asset("page.js"),
            asset("text/javascript; charset=utf-8", include_str!("assets/page.js")),
        )
        .method_not_allowed_fallback(crate::api::method_not_allowed)
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), move |app, ui, request, next| {
            guard(area, app, ui, request, next)
        }))
}

async fn guard(
    area: Area,
    State(app): State<Arc<App>>,
    mut ui: Ui,
    mut request: Request,
    next: Next,
) -> Response {
    let switched = Fields::parse(request.uri().query().unwrap_or_default().as_bytes()).text("lang").is_some();
    let is_page = ui.is_get && !ui.path.starts_with(&area.asset(""));
    let receipt = receipt::in_request(request.headers()).filter(|_| is_page).map(str::to_owned);
    if let Some(receipt) = &receipt {
        ui.flash = receipt::redeem(&area.engine(&app), receipt, &ui.path).await;
        if let Some(flash) = &ui.flash {
            request.extensions_mut().insert(Arc::clone(flash));
        }
    }
    let mut response = if ui.is_get || is_same_origin(&request, &app.snapshot.load().public_url) {
        next.run(request).await
    } else {
        apology(&ui, area, StatusCode::FORBIDDEN, &ui.t("other-origin"))
    };
    if let Some(problem) = response.extensions().get::<Problem>() {
        response = apology(&ui, area, response.status(), &ui.explain(&problem.into(), None));
    }
    // A secret stays for a reload or another language, until the reader leaves its page.
    let has_secret = ui.flash.as_ref().is_some_and(|flash| flash.secret().is_some());
    let is_spent = receipt.is_some() && !has_secret && !response.status().is_redirection();
    let language = Cookie { name: language::COOKIE, path: area.home() };
    let cookies = [
        is_spent.then(|| receipt::cookie_of(area).removal(&ui)),
        switched.then(|| language.header(&ui, ui.language.as_str(), Duration::from_hours(365 * 24))),
    ];
    for cookie in cookies.into_iter().flatten().filter_map(|cookie| cookie.parse().ok()) {
        response.headers_mut().append(SET_COOKIE, cookie);
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// The CSRF check. `SameSite` cookies are not enough, since another port of this host counts as the same site.
fn is_same_origin(request: &Request, public_url: &str) -> bool {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host =
        header(HOST.as_str()).or_else(|| request.uri().authority().map(|authority| authority.as_str()));
    match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let is_public = request.uri().path().starts_with(super::portal::HOME) && origin == public_url;
            is_public || origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host)
        }
        // Browsers send one of these headers with every form, so this request is not from a browser.
        (None, None) => true,
    }
}

fn apology(ui: &Ui, area: Area, status: StatusCode, why: &str) -> Response {
    let body = html! {
        p role="alert" { (why) }
        p { a href=(area.home()) { (ui.t("back-to-start")) } }
    };
    (status, area.narrow_page(ui, &ui.t("error-title"), body)).into_response()
}
