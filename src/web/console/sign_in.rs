//! Signing in to the console. A session is stored, so that it can be ended on every node. Its cookie is also signed
//! with the admin token, so changing that token ends all sessions.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use http::HeaderMap;
use maud::html;
use paystile_engine::{Action, Code, Engine, Operator, Problem};

use super::{AREA, HOME};
use crate::api::admin::AdminToken;
use crate::web::cookie::{self, Cookie};
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::{PageResult, Shared, Ui};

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
    mut request: Request,
    next: Next,
) -> PageResult {
    let ticket = cookie::get(request.headers(), COOKIE.name);
    let Some(operator) = holder(&app.engine, &token, ticket).await? else {
        return Ok(Redirect::to(PATH).into_response());
    };
    request.extensions_mut().insert(operator);
    Ok(next.run(request).await)
}

pub async fn show(State(app): Shared, Extension(token): Extension<AdminToken>, ui: Ui) -> PageResult {
    let ticket = ui.query.get("ticket");
    Ok(match ticket.zip(holder(&app.engine, &token, ticket).await?) {
        Some((ticket, _)) => COOKIE.set(&ui, ticket, COOKIE_LASTS, Redirect::to(HOME)),
        None => page(&ui, None),
    })
}

pub async fn submit(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    fields: Fields,
) -> Response {
    let ticket = async {
        let found = token.operator(&app.engine, fields.get("token").unwrap_or_default().as_bytes()).await?;
        let operator =
            found.ok_or_else(|| Problem::new(Code::InvalidKey, "This is not an operator's token."))?;
        operator.role.require(&[Action::Read])?;
        new_ticket(&app.engine, &token, operator).await
    };
    match ticket.await {
        Ok(ticket) => COOKIE.set(&ui, &ticket, COOKIE_LASTS, Redirect::to(HOME)),
        Err(problem) => {
            page(&ui, Some(&Refused { form: "sign-in", fields, problem: problem.with("field", "token") }))
        }
    }
}

pub async fn sign_out(
    State(app): Shared,
    Extension(token): Extension<AdminToken>,
    ui: Ui,
    headers: HeaderMap,
) -> PageResult {
    if let Some(secret) = cookie::get(&headers, COOKIE.name).and_then(|ticket| token.unseal(ticket)) {
        app.engine.operators().end_session(secret).await?;
    }
    Ok(COOKIE.clear(&ui, Redirect::to(PATH)))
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
