//! Signing in to the console. A session is stored, so that it can be ended on every node. Its cookie is also signed
//! with the admin token, so changing that token ends all sessions.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::IntoResponse;
use http::HeaderMap;
use maud::html;
use paystile_engine::{Action, Code, Engine, Operator, Problem};

use super::{AREA, HOME};
use crate::api::admin::AdminToken;
use crate::web::cookie::{self, Cookie};
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::{Done, FormResult, PageResult, Shared, Ui, Waiting, return_to};

const COOKIE: Cookie<'_> = Cookie { name: "paystile_console", path: HOME };
const PATH: &str = "/console/sign-in";
/// The stored session has the expiry that counts.
const COOKIE_LASTS: Duration = Duration::from_hours(12);

async fn new_ticket(engine: &Engine, token: &AdminToken, operator: Operator) -> Result<String, Problem> {
    Ok(token.seal(&engine.operators().open_session(operator).await?.secret))
}

async fn holder(
    engine: &Engine,
    token: &AdminToken,
    ticket: Option<&str>,
) -> Result<Option<Operator>, Problem> {
    match ticket.and_then(|ticket| token.unseal(ticket)) {
        Some(secret) => engine.operators().by_session(secret).await,
        None => Ok(None),
    }
}

/// The path of a link that signs its holder in as root.
pub async fn signed_in_path(engine: &Engine, token: &str) -> Result<String, Problem> {
    Ok(format!("{PATH}?ticket={}", new_ticket(engine, &AdminToken::new(token), Operator::root()).await?))
}

pub async fn require(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    mut request: Request,
    next: Next,
) -> PageResult {
    let ticket = cookie::get(request.headers(), COOKIE.name);
    let Some(operator) = holder(&app.engine, &token, ticket).await? else {
        return Ok(return_to::sign_in_first(&app, &ui, AREA, PATH, request).await.into_response());
    };
    request.extensions_mut().insert(operator);
    if ui.is_get {
        request.extensions_mut().insert(Waiting(app.engine.support().waiting().await?));
    }
    Ok(next.run(request).await)
}

pub async fn show(State(app): Shared, Extension(token): Extension<AdminToken>, ui: Ui) -> PageResult {
    let ticket = ui.query.get("ticket");
    if let Some((ticket, _)) = ticket.zip(holder(&app.engine, &token, ticket).await?) {
        return Ok(Done::at(HOME).setting([COOKIE.header(&ui, ticket, COOKIE_LASTS)]).into_response());
    }
    let form = Form::blank(&ui, "sign-in");
    let body = html! {
        form method="post" action=(PATH) {
            (form.input(Input { hint: Some(&ui.t("token-hint")), ..Input::of("password", "token").required() }))
            (form.submit("sign-in"))
        }
    };
    Ok(AREA.narrow_page(&ui, &ui.t("console-sign-in"), body))
}

pub async fn submit(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    headers: HeaderMap,
    fields: Fields,
) -> FormResult {
    let found = token.operator(&app.engine, fields.get("token").unwrap_or_default().as_bytes()).await?;
    let unknown =
        || Problem::new(Code::InvalidKey, "This is not an operator's token.").with("field", "token");
    let operator = found.ok_or_else(unknown)?;
    operator.role.require(&[Action::Read])?;
    let ticket = new_ticket(&app.engine, &token, operator).await?;
    Ok(return_to::after_sign_in(&ui, AREA, &headers, COOKIE.header(&ui, &ticket, COOKIE_LASTS)))
}

pub async fn sign_out(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    headers: HeaderMap,
) -> FormResult {
    if let Some(secret) = cookie::get(&headers, COOKIE.name).and_then(|ticket| token.unseal(ticket)) {
        app.engine.operators().end_session(secret).await?;
    }
    Ok(Done::at(PATH).setting([COOKIE.removal(&ui)]))
}
