//! The invite page. A code can be guessed, so it shows a plan and nothing of the customer.

use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use http::header::RETRY_AFTER;
use maud::{Markup, PreEscaped, html};
use paystile_engine::{Code, Problem};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{AREA, HOME, prices};
use crate::config::Config;
use crate::proxy::ClientAddress;
use crate::web::flash::Flash;
use crate::web::form::{Form, Input};
use crate::web::guesses::Guesses;
use crate::web::widgets::card;
use crate::web::{Shared, Ui};

pub async fn show(
    State(app): Shared,
    Extension(guesses): Extension<Arc<Guesses>>,
    Extension(ClientAddress(address)): Extension<ClientAddress>,
    ui: Ui,
) -> Response {
    let snapshot = app.snapshot.load_full();
    let Some(code) = ui.query.get("code") else { return code_page(&ui, &snapshot.config) };
    let refuse = |problem: Problem| {
        let flash = Some(Flash::of_refusal("join", ui.query.clone(), &problem));
        code_page(&Ui { flash, ..ui.clone() }, &snapshot.config)
    };
    if let Err(wait) = guesses.count(address, Instant::now()) {
        let mut page =
            refuse(Problem::new(Code::RateLimited, "Too many wrong codes.").with("reason", "guesses"));
        page.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
        return page;
    }
    match app.engine.for_anonymous().customers().plan_of_invite(code).await {
        Ok(Some(plan)) => {
            guesses.take_back(address);
            app.require_plan(&snapshot, &plan)
                .map_or_else(refuse, |()| plan_page(&ui, &snapshot.config, &plan))
        }
        Ok(None) => refuse(Problem::not_found("code").with("field", "code")),
        Err(problem) => refuse(problem),
    }
}

fn code_page(ui: &Ui, config: &Config) -> Response {
    let form = Form::blank(ui, "join");
    let digits = config.invite_digits;
    let (pattern, hint) =
        (format!(" *[0-9]{{{digits}}} *"), ui.fill("code-hint", &[("digits", digits.to_string())]));
    let body = html! {
        form {
            (form.input(Input { label: Some("field-invite_code"), pattern: Some(&pattern), hint: Some(&hint), ..Input::of("tel", "code").required() }))
            (form.apply("see-plan", html! {}))
        }
    };
    AREA.narrow_page(ui, &ui.t("join"), body)
}

fn plan_page(ui: &Ui, config: &Config, name: &str) -> Response {
    let body = html! { (plan(ui, config, name)) p { a.button.primary href=(HOME) { (ui.t("sign-in")) } } };
    AREA.open_page(ui, &ui.plan(name), body)
}

/// The plan's own page, its allowance and its prices.
pub fn plan(ui: &Ui, config: &Config, name: &str) -> Markup {
    let plan = config.plans.get(name);
    html! {
        @if let Some(page) = plan.and_then(|plan| plan.page.as_ref()) { section.card.markdown { (markdown(page)) } }
        @if let Some(allowance) = plan.and_then(|plan| plan.rules.terms.allowance.as_ref()) {
            (card(&ui.t("kind-allowance"), html! { p { (prices::allowance(ui, allowance)) } }))
        }
        (card(&ui.t("prices"), prices::table(ui, crate::api::prices::price_list(config, name, |_| None))))
    }
}

/// Renders Markdown safely: raw HTML is escaped, and links are limited to web and mail addresses.
fn markdown(text: &str) -> Markup {
    let is_safe = |target: &str| {
        url::Url::parse(target).map_or(true, |url| matches!(url.scheme(), "http" | "https" | "mailto"))
    };
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(
            |event| match event {
                Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
                Event::Start(Tag::Link { link_type, dest_url, title, id }) if !is_safe(&dest_url) => {
                    Event::Start(Tag::Link { link_type, dest_url: "#".into(), title, id })
                }
                other => other,
            },
        );
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

#[cfg(test)]
mod tests {
    #[test]
    fn markdown_cannot_run_anything() {
        let html = super::markdown("**Pro** <script>x</script> [a](JavaScript:x) [b](https://example.com)")
            .into_string();
        let expected = r##"<strong>Pro</strong> &lt;script&gt;x&lt;/script&gt; <a href="#">a</a> <a href="https://example.com">b</a>"##;
        assert!(html.contains(expected), "{html}");
    }
}
