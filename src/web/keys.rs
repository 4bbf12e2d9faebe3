//! A customer's keys, as both the operator and the customer manage them.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use paystile_engine::{Action, IssuedKey, Key, KeyChange, NewKey, Page, Problem};
use paystile_ledger::{Moment, Period};

use super::Ui;
use super::form::{Fields, Form, Input, Refused};
use super::layout::Area;
use super::widgets::{self, NOTHING, maybe_time, number};

pub const CURSOR: &str = "keys";
pub const FORM: &str = "key";

/// How long a key that is rotated on a page goes on working.
pub const GRACE: Duration = Duration::from_hours(24);

pub fn table(ui: &Ui, area: Area, keys: &Page<Key>, now: Moment) -> Markup {
    let rows = keys.items.iter().map(|key| {
        let path = |action: &str| area.path(&format!("keys/{}/{action}", key.id));
        let may =
            |action| ui.may(action) || ui.visitor.as_ref().is_some_and(|visitor| visitor.may(action, key));
        html! {
            td.prose { (key.name.as_deref().unwrap_or(NOTHING)) }
            td { a href=(area.path(&format!("usage?key={}", key.id))) title=(ui.t("all-calls")) {
                code { @if let Some(prefix) = &key.prefix { (prefix) "…" } @else { (key.id) } }
            } }
            td {
                (widgets::badge(ui, "key", if key.is_live(now) { "active" } else { "ended" }))
                @if key.is_live(now) && key.manages() { " " (widgets::badge(ui, "key", "manages")) }
            }
            td.prose { (key.routes.as_ref().map_or_else(|| ui.t("all-routes"), |routes| routes.join(", "))) }
            td.number { @if let Some((spent, cap)) = key.spent.zip(key.cap) {
                (number(spent)) " / " (number(cap))
                @if let Some(every) = key.cap_every { " " (ui.name("cap-every", every.as_str())) }
            } @else { (NOTHING) } }
            td { (maybe_time(ui, key.revoked_at.or(key.expires_at))) }
            td.actions { @if key.is_live(now) {
                @if may(Action::ChangeKey) { a.button href=(path("edit")) { (ui.t("edit")) } " " }
                @if may(Action::RotateKey) { (widgets::confirmed_action(ui, &path("rotate"), "rotate")) }
                @if may(Action::RevokeKey) { (widgets::confirmed_action(ui, &path("revoke"), "revoke")) }
            } }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("keys"), &["field-name", "key", "status", "routes", "#spent-of-cap", "ends", "actions"], "no-keys", rows))
        (widgets::pager(ui, CURSOR, keys.next_cursor.as_deref()))
    }
}

fn inputs(ui: &Ui, form: &Form<'_>) -> Markup {
    let periods =
        Period::ALL.iter().map(|every| (every.as_str().to_owned(), ui.name("renews", every.as_str())));
    html! {
        (form.input(Input::text("name")))
        (form.input(Input { hint: Some(&ui.t("cap-hint")), ..Input::of("number", "cap") }))
        (form.select("cap_every", [(String::new(), ui.t("renews-never"))].into_iter().chain(periods)))
        (form.input(Input { hint: Some(&ui.t("routes-hint")), ..Input::text("routes") }))
        (form.input(Input::of("date", "expires_at")))
        @if ui.may_as_owner(Action::ChangeKey) { (form.checkbox("can_manage", &ui.t("can-manage-hint"))) }
    }
}

pub fn form(ui: &Ui, action: &str, refused: Option<&Refused>) -> Markup {
    let form = Form::new(ui, FORM, Fields::default(), refused);
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-key")) }
            form.fields method="post" action=(action) { (inputs(ui, &form)) (form.submit("create-key")) }
        }
    }
}

pub fn edit_page(ui: &Ui, area: Area, key: &Key, refused: Option<&Refused>) -> Response {
    let fields = Fields::from_iter([
        ("name", key.name.clone()),
        ("cap", key.cap.map(|cap| cap.to_string())),
        ("cap_every", key.cap_every.map(|every| every.as_str().to_owned())),
        ("routes", key.routes.as_ref().map(|routes| routes.join(", "))),
        ("expires_at", key.expires_at.map(|end| ui.calendar.day(Moment(end.0 - 1)).to_string())),
        ("can_manage", (key.can_manage && ui.may_as_owner(Action::ChangeKey)).then(|| "yes".to_owned())),
    ]);
    let form = Form::new(ui, FORM, fields, refused);
    let body = html! {
        section.card.sheet {
            form method="post" action=(ui.path) { (form.originals()) (inputs(ui, &form)) (form.submit("save")) }
        }
    };
    Refused::status_on(refused, area.page(ui, &ui.t("edit-key"), html! {}, body))
}

pub fn shown_once(ui: &Ui, issued: &IssuedKey) -> Markup {
    widgets::secret(ui, "key-shown-once", issued.key.as_deref().unwrap_or_default())
}

pub fn read(ui: &Ui, fields: &Fields) -> Result<NewKey, Problem> {
    let routes = fields.get("routes").map(|names| names.split([',', ' ']).filter(|name| !name.is_empty()));
    Ok(NewKey {
        name: fields.text("name"),
        expires_at: fields.end_of_day("expires_at", &ui.calendar)?,
        routes: routes.map(|names| names.map(str::to_owned).collect()),
        cap: fields.credits("cap")?,
        cap_every: fields.parsed("cap_every")?,
        can_manage: Some(fields.get("can_manage").is_some()),
        ..NewKey::default()
    })
}

pub fn read_change(ui: &Ui, fields: &Fields) -> Result<KeyChange, Problem> {
    let typed = read(ui, fields)?;
    let offers_can_manage = ui.may_as_owner(Action::ChangeKey) || typed.can_manage == Some(true);
    Ok(KeyChange {
        name: fields.is_changed("name").then_some(typed.name),
        expires_at: fields.is_changed("expires_at").then_some(typed.expires_at),
        routes: fields.is_changed("routes").then_some(typed.routes),
        cap: fields.is_changed("cap").then_some(typed.cap),
        cap_every: fields.is_changed("cap_every").then_some(typed.cap_every),
        can_manage: typed.can_manage.filter(|_| offers_can_manage && fields.is_changed("can_manage")),
    })
}
