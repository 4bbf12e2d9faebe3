//! Signing up: the form, the page that a mailed link opens, and the first key.

use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use paystile_engine::{Code, Problem, SignupRequest, SignupTerms};

use super::guesses::{Guesses, network};
use super::sign_in::{link_button, link_refused};
use super::{AREA, HOME, session};
use crate::api::prices::price_list;
use crate::proxy::ClientAddress;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::card;
use crate::web::{PageResult, Shared, Ui, keys};

pub const PATH: &str = "/_paystile/signup";
const FORM: &str = "signup";

/// Without `[signup]` these pages do not exist.
pub fn terms(ui: &Ui) -> Result<&SignupTerms, Problem> {
    ui.snapshot.config.signup.as_ref().ok_or_else(|| Problem::not_found("page"))
}

pub async fn show(ui: Ui) -> PageResult {
    terms(&ui)?;
    Ok(form_page(&ui, None))
}

fn form_page(ui: &Ui, refused: Option<&Refused>) -> Response {
    let form = Form::new(ui, FORM, Fields::default(), refused);
    let body = html! {
        form method="post" action=(PATH) {
            (form.input(Input { hint: Some(&ui.t("signup-name-hint")), ..Input::text("name").required() }))
            (form.input(Input::of("email", "email").required()))
            @if let Some(url) = &ui.snapshot.config.brand.terms_url { p.hint { a href=(url) { (ui.t("accept-terms")) } } }
            (form.submit("sign-up"))
        }
        p { a href=(HOME) { (ui.t("have-an-account")) } }
    };
    Refused::status_on(refused, AREA.narrow_page(ui, &ui.t("create-account"), body))
}

pub async fn submit(
    State(app): Shared,
    Extension(refusals): Extension<Arc<Guesses>>,
    Extension(ClientAddress(client)): Extension<ClientAddress>,
    ui: Ui,
    fields: Fields,
) -> PageResult {
    let terms = terms(&ui)?;
    let requested = async {
        // A request past the day's limit still costs a transaction, so those are limited here too.
        refusals.count(client, Instant::now()).map_err(|wait| {
            Problem::new(Code::RateLimited, "Too many tries. Try again in a minute.").retry_after(wait)
        })?;
        let [name, email] = ["name", "email"].map(|name| fields.text(name).unwrap_or_default());
        let request = SignupRequest { name, email, language: ui.language, client: network(client) };
        app.engine
            .for_anonymous()
            .signups()
            .request(request, terms)
            .await
            .inspect(|()| refusals.take_back(client))
    };
    Ok(match requested.await {
        Ok(()) => mailed_page(&ui, "mailed"),
        Err(problem) => form_page(&ui, Some(&Refused { form: FORM, fields, problem })),
    })
}

pub fn mailed_page(ui: &Ui, text: &str) -> Response {
    AREA.narrow_page(ui, &ui.t("check-your-mail"), html! { p role="status" { (ui.t(text)) } })
}

pub async fn ask(State(app): Shared, ui: Ui) -> PageResult {
    terms(&ui)?;
    let secret = ui.query.get("ticket").unwrap_or_default();
    Ok(match app.engine.for_anonymous().signups().peek(secret).await {
        Ok(pending) => {
            let body = html! {
                p { (ui.fill("confirm-rule", &[("name", pending.name), ("email", pending.email)])) }
                (link_button(&ui, secret, "create-account"))
            };
            AREA.narrow_page(&ui, &ui.t("confirm-address"), body)
        }
        Err(problem) => link_refused(&ui, problem),
    })
}

pub async fn confirm(State(app): Shared, ui: Ui, fields: Fields) -> PageResult {
    let (terms, secret) = (terms(&ui)?, fields.get("ticket").or(ui.query.get("ticket")).unwrap_or_default());
    let welcome = match app.engine.for_anonymous().signups().confirm(secret, terms.clone()).await {
        Ok(welcome) => welcome,
        Err(problem) => return Ok(link_refused(&ui, problem)),
    };
    let body = html! {
        (keys::shown_once(&ui, &welcome.key))
        (first_call(&ui, &terms.plan, welcome.key.key.as_deref().unwrap_or_default()))
        p { a.button.primary href=(HOME) { (ui.t("go-to-account")) } }
    };
    Ok(session::keep(&app, &ui, &welcome.session, AREA.open_page(&ui, &ui.t("welcome"), body)))
}

/// A command for the plan's route that is most likely to work as it stands.
fn first_call(ui: &Ui, plan: &str, key: &str) -> Markup {
    let (config, base) = (&ui.snapshot.config, &ui.snapshot.public_url);
    let prices = price_list(config, plan, |_| None);
    let is_read = |method: &Option<String>| method.as_deref().is_none_or(|method| method == "GET");
    let simplest = prices
        .iter()
        .min_by_key(|price| (!is_read(&price.method), price.when.len(), price.path.contains('{')));
    let Some((price, header)) = simplest.zip(config.server.key_headers.first()) else { return html! {} };
    let segments = price.path.split('/').map(|segment| match segment {
        _ if segment.starts_with("{*") => "",
        _ if segment.contains('{') => "example",
        _ => segment,
    });
    let quoted = |text: String| format!("'{}'", text.replace('\'', r"'\''"));
    let scheme = if header == http::header::AUTHORIZATION { "Bearer " } else { "" };
    let mut command = format!("curl -i -H {}", quoted(format!("{header}: {scheme}{key}")));
    if let Some(method) = price.method.as_ref().filter(|_| !is_read(&price.method)) {
        command += &format!(" -X {} -H 'content-type: application/json' -d '{{}}'", quoted(method.clone()));
    }
    command += &format!(" {}", quoted(format!("{base}{}", Vec::from_iter(segments).join("/"))));
    card(&ui.t("first-call"), html! { p { (ui.t("first-call-rule")) } pre { code { (command) } } })
}
