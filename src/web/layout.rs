//! The frame of a page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::{Language, Ui, console, portal};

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

    /// The navigation links: a path within the area, and the message id of its label.
    fn sections(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Console => &[
                ("", "overview"),
                ("customers", "customers"),
                ("usage", "usage"),
                ("attention", "attention"),
                ("statements", "statements"),
            ],
            Self::Portal => &[("", "overview"), ("usage", "usage"), ("prices", "prices"), ("keys", "keys")],
        }
    }

    /// A page with navigation, for a signed-in user. `tools` are shown beside the title.
    pub fn page(self, ui: &Ui, title: &str, tools: Markup, body: Markup) -> Response {
        let section = ui.path.strip_prefix(self.home()).and_then(|rest| rest.split('/').next());
        let navigation = html! {
            nav aria-label=(ui.t("sections")) {
                @for (rest, name) in self.sections() {
                    a href=(self.path(rest)) aria-current=[(section == Some(rest)).then_some("page")] { (ui.t(name)) }
                }
            }
        };
        let sign_out = html! { form method="post" action=(self.path("sign-out")) { button.link { (ui.t("sign-out")) } } };
        let notice = ui.query.text("done").and_then(|what| ui.find(&format!("done-{what}")));
        let main = html! {
            main {
                .heading { h1 { (title) } .tools { (tools) } }
                @if let Some(notice) = notice { p.notice.good role="status" { (notice) } }
                (body)
            }
        };
        self.document(ui, title, navigation, sign_out, main)
    }

    pub fn narrow_page(self, ui: &Ui, title: &str, body: Markup) -> Response {
        self.document(
            ui,
            title,
            html! {},
            html! {},
            html! { main.narrow { section.card { h1 { (title) } (body) } } },
        )
    }

    pub fn open_page(self, ui: &Ui, title: &str, body: Markup) -> Response {
        self.document(ui, title, html! {}, html! {}, html! { main { .heading { h1 { (title) } } (body) } })
    }

    fn document(self, ui: &Ui, title: &str, navigation: Markup, account: Markup, main: Markup) -> Response {
        let (other, other_name) = match ui.language {
            Language::English => (Language::Korean, "한국어"),
            Language::Korean => (Language::English, "English"),
        };
        // A page that answers a POST may have no GET route to link back to.
        let here = if ui.is_get { &ui.path } else { self.home() };
        let page = html! {
            (DOCTYPE)
            html lang=(ui.language.as_str()) {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · Paystile" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href=(self.asset("style.css"));
                    script src=(self.asset("page.js")) defer {}
                }
                body {
                    header {
                        .bar {
                            a.brand href=(self.home()) { "Paystile" }
                            (navigation)
                            .account {
                                a href=(ui.query.link(here, &[("lang", other.as_str())])) lang=(other.as_str()) { (other_name) }
                                (account)
                            }
                        }
                        @if ui.shows_sample_data { p.sample { (ui.t("sample-data")) } }
                    }
                    (main)
                }
            }
        };
        Html(page.into_string()).into_response()
    }
}
