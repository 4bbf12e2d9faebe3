//! Signing in to the portal, with an API key or a one-time link.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use maud::html;
use paystile_engine::{Engine, Problem, SignInSecret, Visitor};

use super::{AREA, HOME};
use crate::api::sign_in_link::PATH;
use crate::app::App;
use crate::web::cookie::{self, Cookie};
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::{Failed, PageResult, Shared, Ui};

const COOKIE: Cookie<'_> = Cookie { name: "paystile_portal", path: HOME };

/// Whoever is not signed in gets the sign-in page instead. The engine's work counts against the visitor's quota.
pub struct SignedIn(pub Visitor, pub Engine);

impl SignedIn {
    async fn find(app: &App, secret: &str) -> Result<Option<Self>, Problem> {
        let Some(sign_in) = app.engine.for_anonymous().people().find_sign_in(secret).await? else {
            return Ok(None);
        };
        let engine = app.engine.for_customer(sign_in.customer)?;
        Ok(engine.people().visitor(sign_in).await?.map(|visitor| Self(visitor, engine)))
    }
}

impl FromRequestParts<Arc<App>> for SignedIn {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        if let Some(secret) = cookie::get(&parts.headers, COOKIE.name)
            && let Some(signed_in) =
                Self::find(app, secret).await.map_err(|problem| Failed(problem).into_response())?
        {
            return Ok(signed_in);
        }
        let Ok(ui) = Ui::from_request_parts(parts, app).await;
        Err(if ui.path == HOME { page(&ui, None) } else { Redirect::to(HOME).into_response() })
    }
}

pub async fn by_link(State(app): Shared, ui: Ui, method: Method) -> PageResult {
    // Mail scanners look at links with HEAD, which must not use them up.
    if method == Method::HEAD {
        return Ok(StatusCode::OK.into_response());
    }
    let Some(secret) = ui.query.get("ticket") else { return Ok(page(&ui, None)) };
    Ok(match app.engine.for_anonymous().people().sign_in_by_link(secret).await {
        Ok(ticket) => keep(&app, &ui, &ticket, Redirect::to(HOME)),
        Err(problem) => page(
            &ui,
            Some(&Refused {
                form: "sign-in",
                fields: Fields::default(),
                problem: problem.with("field", "ticket"),
            }),
        ),
    })
}

pub async fn by_key(State(app): Shared, ui: Ui, fields: Fields) -> Response {
    match ticket_for(&app, fields.get("key").unwrap_or_default()).await {
        Ok(ticket) => keep(&app, &ui, &ticket, Redirect::to(HOME)),
        Err(problem) => {
            page(&ui, Some(&Refused { form: "sign-in", fields, problem: problem.with("field", "key") }))
        }
    }
}

pub async fn ticket_for(app: &App, key: &str) -> Result<SignInSecret, Problem> {
    let engine = &app.engine;
    engine
        .people()
        .sign_in_by_key(&engine.calls().authenticate(key.as_bytes(), Instant::now(), |_| false).await?)
        .await
}

pub fn keep(app: &App, ui: &Ui, ticket: &SignInSecret, response: impl IntoResponse) -> Response {
    COOKIE.set(ui, &ticket.secret, ticket.expires_at.since(app.engine.now()), response)
}

pub async fn sign_out(State(app): Shared, ui: Ui, headers: HeaderMap) -> PageResult {
    if let Some(secret) = cookie::get(&headers, COOKIE.name) {
        app.engine.for_anonymous().people().sign_out(secret).await?;
    }
    Ok(COOKIE.clear(&ui, Redirect::to(HOME)))
}

fn page(ui: &Ui, refused: Option<&Refused>) -> Response {
    let form = Form::new(ui, "sign-in", Fields::default(), refused);
    let body = html! {
        form method="post" action=(PATH) {
            (form.input(Input { label: Some("api-key"), hint: Some(&ui.t("api-key-hint")), ..Input::of("password", "key").required() }))
            (form.submit("sign-in"))
        }
        p { a href="/_paystile/join" { (ui.t("have-a-code")) } }
    };
    Refused::status_on(refused, AREA.narrow_page(ui, &ui.t("portal-sign-in"), body))
}
