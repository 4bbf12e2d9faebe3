//! A customer's keys, as both the operator and the customer manage them.

use std::time::Duration;

use maud::{Markup, html};
use paystile_engine::{IssuedKey, Key, NewKey, Page, Problem};
use paystile_ledger::Moment;

use super::Ui;
use super::form::{Fields, Form, Input, Refused};
use super::layout::Area;
use super::widgets::{self, NOTHING, maybe_time, number};

pub const CURSOR: &str = "keys";
pub const FORM: &str = "key";

/// How long a key that is rotated on a page goes on working.
pub const GRACE: Duration = Duration::from_hours(24);

pub fn table(
    ui: &Ui,
    area: Area,
    keys: &Page<Key>,
    now: Moment,
    may_change: impl Fn(&Key) -> bool,
) -> Markup {
    let rows = keys.items.iter().map(|key| {
        let path = |action: &str| area.path(&format!("keys/{}/{action}", key.id));
        html! {
            td.prose { (key.name.as_deref().unwrap_or(NOTHING)) }
            td { a href=(area.path(&format!("usage?key={}", key.id))) title=(ui.t("all-calls")) {
                code { @if let Some(prefix) = &key.prefix { (prefix) "…" } @else { (key.id) } }
            } }
            td { (widgets::badge(ui, "key", if key.is_live(now) { "active" } else { "ended" })) }
            td.prose { (key.routes.as_ref().map_or_else(|| ui.t("all-routes"), |routes| routes.join(", "))) }
            td.number { @if let Some((spent, cap)) = key.spent.zip(key.cap) {
                (number(spent)) " / " (number(cap))
                @if let Some(every) = key.cap_every { " " (ui.name("cap-every", every.as_str())) }
            } @else { (NOTHING) } }
            td { (maybe_time(ui, key.revoked_at.or(key.expires_at))) }
            td.actions { @if key.is_live(now) && may_change(key) {
                (widgets::confirmed_action(ui, &path("rotate"), "rotate"))
                (widgets::confirmed_action(ui, &path("revoke"), "revoke"))
            } }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("keys"), &["field-name", "key", "status", "routes", "#spent-of-cap", "ends", "actions"], "no-keys", rows))
        (widgets::pager(ui, CURSOR, keys.next_cursor.as_deref()))
    }
}

pub fn form(ui: &Ui, action: &str, refused: Option<&Refused>) -> Markup {
    let form = Form::new(ui, FORM, Fields::default(), refused);
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-key")) }
            form.fields method="post" action=(action) {
                (form.input(Input::text("name")))
                (form.input(Input { hint: Some(&ui.t("cap-hint")), ..Input::of("number", "cap") }))
                (form.input(Input { hint: Some(&ui.t("routes-hint")), ..Input::text("routes") }))
                (form.input(Input::of("date", "expires_at")))
                (form.submit("create-key"))
            }
        }
    }
}

pub fn shown_once(ui: &Ui, issued: &IssuedKey) -> Markup {
    widgets::secret(ui, "key-shown-once", issued.key.as_deref().unwrap_or_default())
}

pub fn read(fields: &Fields, calendar: &paystile_ledger::Calendar) -> Result<NewKey, Problem> {
    let routes = fields.get("routes").map(|names| names.split([',', ' ']).filter(|name| !name.is_empty()));
    Ok(NewKey {
        name: fields.text("name"),
        expires_at: fields.end_of_day("expires_at", calendar)?,
        routes: routes.map(|names| names.map(str::to_owned).collect()),
        cap: fields.credits("cap")?,
        ..NewKey::default()
    })
}
