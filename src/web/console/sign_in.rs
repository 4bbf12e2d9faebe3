//! A console session is an expiry time signed with the admin token. Every node accepts it, and changing the token
//! ends all sessions.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use paystile_engine::{Code, Problem};
use paystile_ledger::Moment;

use super::{AREA, HOME};
use crate::api::admin::AdminToken;
use crate::web::cookie::{self, Cookie};
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::{Shared, Ui};

const COOKIE: Cookie<'_> = Cookie { name: "paystile_console", path: HOME };
const LASTS: Duration = Duration::from_hours(12);
const PATH: &str = "/console/sign-in";

fn ticket(token: &AdminToken, now: Moment) -> String {
    token.seal(&now.plus(LASTS).0.to_string())
}

fn is_valid(token: &AdminToken, ticket: &str, now: Moment) -> bool {
    token.unseal(ticket).and_then(|expiry| expiry.parse().ok()).is_some_and(|expiry| now < Moment(expiry))
}

/// The path of a link that signs its holder in.
pub fn signed_in_path(token: &str, now: Moment) -> String {
    format!("{PATH}?ticket={}", ticket(&AdminToken::new(token), now))
}

pub async fn require(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    request: Request,
    next: Next,
) -> Response {
    if cookie::get(request.headers(), COOKIE.name)
        .is_some_and(|ticket| is_valid(&token, ticket, app.engine.now()))
    {
        next.run(request).await
    } else {
        Redirect::to(PATH).into_response()
    }
}

pub async fn show(State(app): Shared, Extension(token): Extension<AdminToken>, ui: Ui) -> Response {
    match ui.query.get("ticket").filter(|ticket| is_valid(&token, ticket, app.engine.now())) {
        Some(ticket) => COOKIE.set(&ui, ticket, LASTS, Redirect::to(HOME)),
        None => page(&ui, None),
    }
}

pub async fn submit(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    fields: Fields,
) -> Response {
    if fields.get("token").is_some_and(|offered| token.matches(offered.as_bytes())) {
        return COOKIE.set(&ui, &ticket(&token, app.engine.now()), LASTS, Redirect::to(HOME));
    }
    let problem = Problem::new(Code::InvalidKey, "This is not the admin token.").with("field", "token");
    page(&ui, Some(&Refused { form: "sign-in", fields, problem }))
}

pub async fn sign_out(ui: Ui) -> Response {
    COOKIE.clear(&ui, Redirect::to(PATH))
}

fn page(ui: &Ui, refused: Option<&Refused>) -> Response {
    let form = Form::new(ui, "sign-in", Fields::default(), refused);
    let body = html! {
        form method="post" action=(PATH) {
            (form.input(Input { hint: Some(&ui.t("token-hint")), ..Input::of("password", "token").required() }))
            (form.submit("sign-in"))
        }
    };
    Refused::status_on(refused, AREA.narrow_page(ui, &ui.t("console-sign-in"), body))
}
