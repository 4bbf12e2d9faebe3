//! The frame of a page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use paystile_engine::{Action, Engine, Language, Support};

use super::{Ui, Waiting, console, flash, portal};
use crate::app::App;
use crate::config::Brand;

#[derive(Clone, Copy)]
pub enum Area {
    Console,
    Portal,
}

impl Area {
    pub fn home(self) -> &'static str {
        match self {
            Self::Console => console::HOME,
            Self::Portal => portal::HOME,
        }
    }

    pub fn path(self, rest: &str) -> String {
        format!("{}{rest}", self.home())
    }

    pub fn asset(self, name: &str) -> String {
        self.path(&format!("assets/{name}"))
    }

    /// Whether it is safe to redirect to an address that a request gave.
    pub fn has_address(self, address: &str) -> bool {
        address.starts_with(self.home())
            && address.bytes().all(|byte| byte.is_ascii_graphic())
            && url::Url::parse(&format!("http://host{address}"))
                .is_ok_and(|url| url.path().starts_with(self.home()))
    }

    /// For work on behalf of someone who may not be signed in.
    pub fn engine(self, app: &App) -> Engine {
        match self {
            Self::Console => app.engine.clone(),
            Self::Portal => app.engine.for_anonymous(),
        }
    }

    /// The navigation links: a path within the area, and the message id of its label.
    fn sections(self, ui: &Ui) -> Vec<(&'static str, &'static str)> {
        let named = |name, is_offered: bool| is_offered.then_some((name, name));
        let sections = match self {
            Self::Console => vec![
                named("customers", true),
                named("usage", true),
                named("payments", ui.snapshot.config.stripe.is_some()),
                named("attention", true),
                named("statements", true),
                named("audit", ui.may(Action::ReadAudit)),
                named("staff", ui.may(Action::ListOperators)),
            ],
            Self::Portal => vec![
                named("usage", true),
                named("prices", true),
                named("keys", true),
                named("team", ui.may_as_owner(Action::InviteUser) && ui.snapshot.config.mail.is_some()),
            ],
        };
        [("", "overview")].into_iter().chain(sections.into_iter().flatten()).collect()
    }

    /// A page with navigation, for a signed-in user. `tools` are shown beside the title.
    pub fn page(self, ui: &Ui, title: &str, tools: Markup, body: Markup) -> Response {
        let section = ui.path.strip_prefix(self.home()).and_then(|rest| rest.split('/').next());
        let navigation = html! {
            nav aria-label=(ui.t("sections")) {
                @for (rest, name) in self.sections(ui) {
                    a href=(self.path(rest)) aria-current=[(section == Some(rest)).then_some("page")] {
                        (ui.t(name))
                        @if let (Some(Waiting(count @ 1..)), "attention") = (ui.waiting, rest) {
                            @let most = Support::MOST_COUNTED as u64 - 1;
                            " " span.badge.bad { (count.min(most)) @if count > most { "+" } }
                        }
                    }
                }
            }
        };
        let hint = ui.t(if ui.operator.is_some() { "search-anything" } else { "search-own" });
        let typed = ui.query.get("q").filter(|_| section == Some("search"));
        let account = html! {
            @if let Some(operator) = &ui.operator { span.who { (operator.name) } }
            @if let Some(visitor) = &ui.visitor {
                span.who { (visitor.customer.name) }
                @if let Some(user) = visitor.user() { span.who { (user.email) } }
            }
            form method="post" action=(self.path("sign-out")) { button.link { (ui.t("sign-out")) } }
        };
        let search = html! {
            form.lookup role="search" aria-label=(hint) action=(self.path("search")) {
                input type="search" name="q" value=[typed] aria-label=(hint) placeholder=(hint) autocomplete="off" required;
            }
        };
        let main =
            html! { main { .heading { h1 { (title) } .tools { (tools) } } (flash::banner(ui)) (body) } };
        self.document(ui, title, html! { (search) (navigation) }, account, main)
    }

    pub fn narrow_page(self, ui: &Ui, title: &str, body: Markup) -> Response {
        let main = html! { main.narrow { section.card { h1 { (title) } (flash::banner(ui)) (body) } } };
        self.document(ui, title, html! {}, html! {}, main)
    }

    pub fn open_page(self, ui: &Ui, title: &str, body: Markup) -> Response {
        let main = html! { main { .heading { h1 { (title) } } (flash::banner(ui)) (body) } };
        self.document(ui, title, html! {}, html! {}, main)
    }

    fn document(self, ui: &Ui, title: &str, navigation: Markup, account: Markup, main: Markup) -> Response {
        let (other, other_name) = match ui.language {
            Language::English => (Language::Korean, "한국어"),
            Language::Korean => (Language::English, "English"),
        };
        // A page that answers a POST may have no GET route to link back to.
        let here = if ui.is_get { &ui.path } else { self.home() };
        let brand = matches!(self, Self::Portal).then_some(&ui.snapshot.config.brand);
        let (name, has_logo) = brand.map_or(("Paystile", false), |brand| (&brand.name, brand.logo.is_some()));
        let page = html! {
            (DOCTYPE)
            html lang=(ui.language.as_str()) {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · " (name) }
                    meta name="color-scheme" content="light dark";
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href=(self.asset("style.css"));
                    script src=(self.asset("page.js")) defer {}
                }
                body {
                    header {
                        .bar {
                            a.brand.with-logo[has_logo] href=(self.home()) { @if has_logo { img src=(self.asset("logo")) alt=""; } (name) }
                            (navigation)
                            .account {
                                a href=(ui.query.link(here, &[("lang", other.as_str())])) lang=(other.as_str()) { (other_name) }
                                (account)
                            }
                        }
                        @if ui.snapshot.config.is_demo { p.sample { (ui.t("sample-data")) } }
                    }
                    (main)
                    @if let Some(brand) = brand { (footer(ui, brand)) }
                }
            }
        };
        let refusal = ui.flash.as_ref().and_then(|flash| flash.refusal());
        (
            refusal.map_or(http::StatusCode::OK, |refusal| refusal.cause.code.status()),
            Html(page.into_string()),
        )
            .into_response()
    }
}

fn footer(ui: &Ui, brand: &Brand) -> Markup {
    let links = [
        ("docs", brand.docs_url.as_ref().map(ToString::to_string)),
        ("terms", brand.terms_url.as_ref().map(ToString::to_string)),
        ("support", brand.support_email.as_ref().map(|address| format!("mailto:{address}"))),
    ];
    html! { @if links.iter().any(|(_, url)| url.is_some()) {
        footer { @for (label, url) in links { @if let Some(url) = url { a href=(url) { (ui.t(label)) } } } }
    } }
}
