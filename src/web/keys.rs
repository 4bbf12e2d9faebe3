//! A customer's keys, as both the operator and the customer manage them.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use paystile_engine::{Action, Engine, IssuedKey, Key, KeyChange, KeyId, NewKey, Page, Problem};
use paystile_ledger::{Moment, Period};

use super::fields::Fields;
use super::form::{Form, Input};
use super::layout::Area;
use super::widgets::{self, NOTHING, expiry, number};
use super::{FormResult, Ui, done, links};
use crate::api::prices::price_list;

pub const CURSOR: &str = "keys";
const FORM: &str = "key";

/// How long a key that is rotated on a page goes on working.
pub const GRACE: Duration = Duration::from_hours(24);

pub fn table(ui: &Ui, area: Area, keys: &Page<Key>, now: Moment) -> Markup {
    let rows = keys.items.iter().map(|key| {
        let path = |action: &str| area.path(&format!("keys/{}/{action}", key.id));
        let may = |action| {
            (key.replaced_by.is_none() || action == Action::RevokeKey)
                && (ui.may(action) || ui.visitor.as_ref().is_some_and(|visitor| visitor.may(action, key)))
        };
        html! {
            td.prose { (key.name.as_deref().unwrap_or(NOTHING)) }
            td { (links::key(ui, area, key)) }
            td {
                (widgets::badge(ui, "key", match key.replaced_by {
                    _ if !key.is_live(now) => "ended",
                    Some(_) => "rotated",
                    None => "active",
                }))
                @if key.is_live(now) && key.manages() { " " (widgets::badge(ui, "key", "manages")) }
            }
            td.prose { @if let Some(routes) = &key.routes {
                @for (position, route) in routes.iter().enumerate() { @if position > 0 { ", " } (links::route(ui, area, route)) }
            } @else { (ui.t("all-routes")) } }
            td.number { @if let Some((spent, cap)) = key.spent.zip(key.cap) {
                (number(spent)) " / " (number(cap))
                @if let Some(every) = key.cap_every { " " (ui.name("cap-every", every.as_str())) }
            } @else { (NOTHING) } }
            td { (expiry(ui, key.revoked_at.or(key.expires_at))) }
            td.actions { @if key.is_live(now) {
                @if may(Action::ChangeKey) { a.button href=(path("edit")) { (ui.t("edit")) } " " }
                @if may(Action::RotateKey) { (widgets::confirmed_action(ui, &path("rotate"), "rotate", &name(key))) }
                @if may(Action::RevokeKey) { (widgets::confirmed_action(ui, &path("revoke"), "revoke", &name(key))) }
            } }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("keys"), &["field-name", "key", "status", "routes", "#spent-of-cap", "ends", "actions"], "no-keys", rows))
        (widgets::pager(ui, CURSOR, keys.next_cursor.as_deref()))
    }
}

/// For messages about it.
fn name(key: &Key) -> String {
    key.name.clone().unwrap_or_else(|| links::key_prefix(key))
}

/// It offers the routes of `plan`.
fn inputs(ui: &Ui, form: &Form<'_>, plan: &str) -> Markup {
    let routes = price_list(&ui.snapshot.config, plan, |_| None).into_iter().map(|price| price.route);
    let periods =
        Period::ALL.iter().map(|every| (every.as_str().to_owned(), ui.name("renews", every.as_str())));
    html! {
        (form.input(Input::text("name")))
        (form.input(Input { hint: Some(&ui.t("cap-hint")), ..Input::of("number", "cap") }))
        (form.select("cap_every", [(String::new(), ui.t("renews-never"))].into_iter().chain(periods)))
        (form.input(Input::of("date", "expires_at")))
        (form.checkboxes("routes", routes, &ui.t("routes-hint")))
        @if ui.may_as_owner(Action::ChangeKey) { (form.checkbox("can_manage", &ui.t("can-manage-hint"))) }
    }
}

pub fn form(ui: &Ui, action: &str, plan: &str) -> Markup {
    let form = Form::blank(ui, FORM);
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-key")) }
            form.fields method="post" action=(action) { (inputs(ui, &form, plan)) (form.submit("create-key")) }
        }
    }
}

fn as_fields(ui: &Ui, key: &Key) -> Fields {
    let mut routes = key.routes.clone().unwrap_or_default();
    routes.sort_unstable();
    Fields::from_iter([
        ("name", key.name.clone()),
        ("cap", key.cap.map(|cap| cap.to_string())),
        ("cap_every", key.cap_every.map(|every| every.as_str().to_owned())),
        ("routes", Some(routes.join(", "))),
        ("expires_at", key.expires_at.map(|end| ui.calendar.day(Moment(end.0 - 1)).to_string())),
        ("can_manage", (key.can_manage && ui.may_as_owner(Action::ChangeKey)).then(|| "yes".to_owned())),
    ])
}

/// `list` is the page that lists the key.
pub fn edit_page(ui: &Ui, area: Area, key: &Key, plan: &str, list: &str) -> Response {
    let form = Form::new(ui, FORM, as_fields(ui, key));
    let body = html! {
        section.card.sheet {
            p { (links::key(ui, area, key)) }
            form method="post" action=(ui.path) { (form.originals()) (inputs(ui, &form, plan)) (form.submit("save")) }
        }
    };
    area.page(ui, &ui.t("edit-key"), html! { a.button href=(list) { (ui.t("back")) } }, body)
}

/// `what` names the notice.
pub fn issued(list: &str, what: &str, issued: &IssuedKey) -> FormResult {
    let notice = done(list, what, &[("name", &name(&issued.details))])?;
    Ok(notice.showing("key-shown-once", issued.key.clone().unwrap_or_default()))
}

pub async fn change(engine: &Engine, ui: &Ui, key: &Key, fields: &Fields, list: &str) -> FormResult {
    key.require_unrotated()?;
    let before = as_fields(ui, key);
    fields.require_uncontested(&before)?;
    let changed = engine.keys().change(key.id, read_change(ui, fields)?).await?;
    done(
        list,
        if as_fields(ui, &changed) == before { "unchanged" } else { "key-saved" },
        &[("name", &name(&changed))],
    )
}

pub async fn revoke(engine: &Engine, id: KeyId, list: impl Fn(&Key) -> String) -> FormResult {
    let key = engine.keys().get(id).await?;
    engine.keys().revoke(id).await?;
    done(
        list(&key),
        if key.revoked_at.is_some() { "revoked-before" } else { "revoked" },
        &[("name", &name(&key))],
    )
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

fn read_change(ui: &Ui, fields: &Fields) -> Result<KeyChange, Problem> {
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
