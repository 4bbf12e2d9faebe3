//! Signing up: the form, the page that a mailed link opens, and the first key.

use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Problem, SignupRequest, SignupTerms};

use super::session::{self, SignedIn};
use super::sign_in::{link_button, link_refused};
use super::{AREA, HOME};
use crate::api::prices::price_list;
use crate::proxy::ClientAddress;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::guesses::{Guesses, network, too_many};
use crate::web::widgets::card;
use crate::web::{FormResult, PageResult, Shared, Ui, done, keys};

pub const PATH: &str = "/_paystile/signup";
pub const WELCOME_PATH: &str = "/_paystile/welcome";

/// Without `[signup]` these pages do not exist.
pub fn terms(ui: &Ui) -> Result<&SignupTerms, Problem> {
    ui.snapshot.config.signup.as_ref().ok_or_else(|| Problem::not_found("page"))
}

pub async fn show(ui: Ui) -> PageResult {
    terms(&ui)?;
    let form = Form::blank(&ui, "signup");
    let body = html! {
        form method="post" action=(PATH) {
            (form.input(Input { hint: Some(&ui.t("signup-name-hint")), ..Input::text("name").required() }))
            (form.input(Input::of("email", "email").required()))
            @if let Some(url) = &ui.snapshot.config.brand.terms_url { p.hint { a href=(url) { (ui.t("accept-terms")) } } }
            (form.submit("sign-up"))
        }
        p { a href=(HOME) { (ui.t("have-an-account")) } }
    };
    Ok(AREA.narrow_page(&ui, &ui.t("create-account"), body))
}

pub async fn submit(
    State(app): Shared,
    Extension(refusals): Extension<Arc<Guesses>>,
    Extension(ClientAddress(client)): Extension<ClientAddress>,
    ui: Ui,
    fields: Fields,
) -> FormResult {
    let terms = terms(&ui)?;
    // A request past the day's limit still costs a transaction, so those are limited here too.
    refusals.count(client, Instant::now()).map_err(too_many)?;
    let [name, email] = ["name", "email"].map(|name| fields.text(name).unwrap_or_default());
    let request =
        SignupRequest { name, email: email.clone(), language: ui.language, client: network(client) };
    app.engine.for_anonymous().signups().request(request, terms).await?;
    refusals.take_back(client);
    done(PATH, "mailed", &[("name", &email)])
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
        Err(problem) => link_refused(ui, &problem),
    })
}

pub async fn confirm(State(app): Shared, ui: Ui, fields: Fields) -> FormResult {
    let (terms, secret) = (terms(&ui)?, fields.get("ticket").or(ui.query.get("ticket")).unwrap_or_default());
    let welcome = app.engine.for_anonymous().signups().confirm(secret, terms.clone()).await?;
    Ok(keys::issued(WELCOME_PATH, "key-made", &welcome.key)?.setting([session::cookie(
        &app,
        &ui,
        &welcome.session,
    )]))
}

pub async fn welcome(ui: Ui, SignedIn(visitor, _): SignedIn) -> PageResult {
    let key = ui.flash.as_ref().and_then(|flash| flash.secret()).map_or("YOUR_KEY", |secret| &secret.value);
    let body = html! {
        (first_call(&ui, &visitor.customer.plan, key))
        p { a.button.primary href=(HOME) { (ui.t("go-to-account")) } }
    };
    Ok(AREA.open_page(&ui, &ui.t("welcome"), body))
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
