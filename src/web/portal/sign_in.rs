//! Signing in to the portal, with an API key or a one-time link, and asking for a link by mail.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use maud::html;
use paystile_engine::Problem;

use super::session::{self, SignedIn};
use super::{AREA, HOME};
use crate::app::App;
use crate::mail::SIGN_IN_PATH;
use crate::proxy::ClientAddress;
use crate::web::fields::Fields;
use crate::web::flash::Flash;
use crate::web::form::{Form, Input};
use crate::web::guesses::{Guesses, too_many};
use crate::web::{FormResult, PageResult, Shared, Ui, done, return_to};

const KEY_FORM: &str = "sign-in";
const MAIL_FORM: &str = "mail";

/// Whoever is not signed in gets the sign-in page instead.
pub async fn require(State(app): Shared, ui: Ui, mut request: Request, next: Next) -> PageResult {
    let Some(signed_in) = SignedIn::find(&app, request.headers()).await? else {
        if ui.path == HOME {
            return Ok(page(&ui));
        }
        return Ok(return_to::sign_in_first(&app, &ui, AREA, HOME, request).await.into_response());
    };
    request.extensions_mut().insert(signed_in.1.clone());
    request.extensions_mut().insert(Arc::clone(&signed_in.0));
    request.extensions_mut().insert(signed_in);
    Ok(next.run(request).await)
}

/// Mail scanners and chat previews open links, so only the button uses one up.
pub async fn show(State(app): Shared, ui: Ui) -> Response {
    let Some(secret) = ui.query.get("ticket") else { return page(&ui) };
    let visitor = match app.engine.for_anonymous().people().peek_at_link(secret).await {
        Ok(visitor) => visitor,
        Err(problem) => return link_refused(ui, &problem),
    };
    let is_invited = visitor.user().is_some_and(|user| user.accepted_at.is_none());
    let (text, button) = if is_invited { ("invited-to", "accept") } else { ("sign-in-to", "sign-in") };
    let body = html! {
        p { (ui.fill(text, &[("name", visitor.customer.name)])) }
        (link_button(&ui, secret, button))
    };
    AREA.narrow_page(&ui, &ui.t("portal-sign-in"), body)
}

pub fn link_button(ui: &Ui, secret: &str, label: &str) -> maud::Markup {
    let form = Form::blank(ui, "link");
    html! { form method="post" action=(ui.path) { input type="hidden" name="ticket" value=(secret); (form.submit(label)) } }
}

/// The sign-in page, with why the link does not work.
pub fn link_refused(mut ui: Ui, problem: &Problem) -> Response {
    ui.flash = Some(Flash::of_refusal("link", Fields::default(), problem));
    page(&ui)
}

pub async fn submit(
    State(app): Shared,
    Extension(requests): Extension<Arc<Guesses>>,
    Extension(ClientAddress(client)): Extension<ClientAddress>,
    ui: Ui,
    headers: HeaderMap,
    fields: Fields,
) -> FormResult {
    if let Some(email) = fields.get("email").filter(|_| ui.snapshot.config.mail.is_some()) {
        mail_links(&app, &ui, email, (&requests, client)).await?;
        return done(SIGN_IN_PATH, "mailed-if-known", &[("name", email)]);
    }
    let session = match fields.get("ticket").or(ui.query.get("ticket")) {
        Some(secret) => app.engine.for_anonymous().people().sign_in_by_link(secret, ui.language).await?,
        None => {
            let key = fields.get("key").unwrap_or_default();
            session::of_key(&app, key).await.map_err(|problem| problem.with("field", "key"))?
        }
    };
    Ok(return_to::after_sign_in(&ui, AREA, &headers, session::cookie(&app, &ui, &session)))
}

async fn mail_links(
    app: &App,
    ui: &Ui,
    email: &str,
    (requests, client): (&Guesses, IpAddr),
) -> Result<(), Problem> {
    requests.count(client, Instant::now()).map_err(too_many)?;
    app.engine.for_anonymous().people().mail_links(email, ui.language).await
}

fn page(ui: &Ui) -> Response {
    let config = &ui.snapshot.config;
    let [by_mail, by_key] = [MAIL_FORM, KEY_FORM].map(|name| Form::blank(ui, name));
    let body = html! {
        @if config.mail.is_some() {
            form method="post" action=(SIGN_IN_PATH) {
                (by_mail.input(Input::of("email", "email").required()))
                (by_mail.submit("mail-me-a-link"))
            }
        }
        form method="post" action=(SIGN_IN_PATH) {
            (by_key.input(Input { label: Some("api-key"), hint: Some(&ui.t("api-key-hint")), ..Input::of("password", "key").required() }))
            (by_key.submit("sign-in"))
        }
        p {
            @if config.signup.is_some() { a href="/_paystile/pricing" { (ui.t("create-account")) } " · " }
            a href="/_paystile/join" { (ui.t("have-a-code")) }
        }
    };
    AREA.narrow_page(ui, &ui.t("portal-sign-in"), body)
}
