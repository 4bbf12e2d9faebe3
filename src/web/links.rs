//! Names as links to what they name.

use std::collections::HashMap;

use maud::{Markup, html};
use paystile_engine::{CustomerId, GrantId, Key, PaymentId, UsageRow};

use super::Ui;
use super::fields::Fields;
use super::layout::Area;

pub type Names = HashMap<CustomerId, String>;

pub fn customer_path(id: CustomerId) -> String {
    format!("/console/customers/{id}")
}

pub fn grant_path(id: GrantId) -> String {
    format!("/console/grants/{id}")
}

pub fn payment_path(id: PaymentId) -> String {
    format!("/console/attention/payments/{id}")
}

/// The calls that these filters find.
pub fn usage_path(area: Area, filters: &[(&str, &str)]) -> String {
    Fields::default().link(&area.path("usage"), filters)
}

pub fn customer(names: &Names, id: CustomerId) -> Markup {
    html! { a href=(customer_path(id)) { (names.get(&id).cloned().unwrap_or_else(|| id.to_string())) } }
}

pub fn route_name(ui: &Ui, name: &str) -> String {
    if name == UsageRow::NO_ROUTE { ui.t("charges-route") } else { name.to_owned() }
}

pub fn route(ui: &Ui, area: Area, name: &str) -> Markup {
    html! { a href=(usage_path(area, &[("route", name)])) { (route_name(ui, name)) } }
}

pub fn plan(ui: &Ui, area: Area, name: &str) -> Markup {
    let path = match area {
        Area::Console => Fields::default().link(&area.path("customers"), &[("plan", name)]),
        Area::Portal => area.path("prices"),
    };
    html! { a href=(path) { (ui.plan(name)) } }
}

pub fn key(ui: &Ui, area: Area, key: &Key) -> Markup {
    html! { a href=(usage_path(area, &[("key", &key.id.to_string())])) title=(ui.t("all-calls")) { code { (key_prefix(key)) } } }
}

pub fn key_prefix(key: &Key) -> String {
    key.prefix.as_ref().map_or_else(|| key.id.to_string(), |prefix| format!("{prefix}…"))
}
