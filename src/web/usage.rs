//! The usage log and one call, as both the operator and the customer see them.

use std::collections::HashMap;

use maud::{Markup, html};
use paystile_engine::{Action, CustomerId, LabelName, Page, Problem, UsageRow};
use paystile_ledger::Outcome;

use super::form::{Fields, Form, Input, Refused};
use super::layout::Area;
use super::widgets::{self, NOTHING, badge, number, time};
use super::{Ui, local_time, money};
use crate::api::usage::{UsageQuery, label_filters, period};

pub type Names = HashMap<CustomerId, String>;

pub fn query(ui: &Ui) -> Result<UsageQuery, Problem> {
    let fields = &ui.query;
    Ok(UsageQuery {
        customer: fields.text("customer"),
        key: fields.text("key"),
        route: fields.text("route"),
        method: fields.text("method"),
        status: fields.text("status"),
        outcome: fields.text("outcome"),
        idempotency_key: fields.text("idempotency_key"),
        from: bound(ui, "from"),
        to: bound(ui, "to"),
        min_duration_ms: fields.parsed("min_duration_ms")?,
        reason: fields.text("reason"),
        labels: label_filters(fields.all())?,
    })
}

/// `from` or `to` as the API takes it.
fn bound(ui: &Ui, name: &str) -> Option<String> {
    let text = ui.query.get(name)?;
    Some(local_time::read(text, &ui.calendar).map_or_else(|| text.to_owned(), |moment| moment.to_string()))
}

/// A link may have dates or RFC 3339 times, which a `datetime-local` field would drop.
fn with_local_times(ui: &Ui) -> Fields {
    let mut fields = ui.query.clone();
    let (from, to) =
        period(bound(ui, "from").as_deref(), bound(ui, "to").as_deref(), &ui.calendar).unwrap_or_default();
    for (name, moment) in [("from", from), ("to", to)] {
        if let Some(moment) = moment {
            fields.set(name, local_time::write(moment, &ui.calendar));
        }
    }
    fields
}

/// The search form and its results. An invalid filter is marked, and keeps what was typed.
pub fn search_page(
    ui: &Ui,
    area: Area,
    routes: Vec<String>,
    found: Result<(Page<UsageRow>, Option<Names>), Problem>,
) -> super::PageResult {
    let is_console = matches!(area, Area::Console);
    let fields = if is_console { with_local_times(ui) } else { ui.query.clone() };
    let (found, refused) = match found {
        Ok(found) => (Some(found), None),
        Err(problem) if problem.field().is_some() => {
            (None, Some(Refused { form: "usage", fields: fields.clone(), problem }))
        }
        Err(problem) => return Err(problem.into()),
    };
    let form = Form::new(ui, "usage", fields, refused.as_ref());
    let has_period = ui.query.get("from").is_some() && ui.query.get("to").is_some();
    let outcomes = Outcome::ALL
        .iter()
        .map(|outcome| (outcome.as_str().to_owned(), ui.name("outcome", outcome.as_str())));
    let rare = [
        Input::text("status"),
        Input::text("reason"),
        Input::text("method"),
        Input::text("key"),
        Input::text("idempotency_key"),
        Input::of("number", "min_duration_ms"),
    ];
    let body = html! {
        section.card {
            form.fields.filters.times[is_console] {
                @if is_console { (form.input(Input::text("customer"))) }
                (form.filter("route", routes.into_iter().map(|name| (name.clone(), name))))
                (form.filter("outcome", outcomes))
                @if is_console {
                    (form.input(Input { label: Some("from-time"), ..Input::of("datetime-local", "from") }))
                    (form.input(Input { label: Some("to-time"), ..Input::of("datetime-local", "to") }))
                } @else {
                    (form.input(Input::of("date", "from")))
                    (form.input(Input::of("date", "to")))
                }
                @for (name, value) in ui.query.all().filter(|(name, _)| name.starts_with(LabelName::PREFIX)) {
                    .field { label for=(name) { code { (name) } } input id=(name) name=(name) value=(value); }
                }
                details open[rare.iter().any(|input| ui.query.get(input.name).is_some())] {
                    summary { (ui.t("more-filters")) }
                    .fields.filters { @for input in rare { (form.input(input)) } }
                }
                (form.submit("filter"))
            }
        }
        @if let Some((page, names)) = &found {
            section.card {
                (table(ui, area, &page.items, names.as_ref()))
                (widgets::pager(ui, "cursor", page.next_cursor.as_deref()))
                @if is_console && !has_period && !page.items.is_empty() { p.hint { (ui.t("refund-needs-period")) } }
            }
        }
    };
    let link = |rest| ui.query.link(&area.path(rest), &[("cursor", "")]);
    let tools = html! {
        @if ui.may(Action::RefundCalls) && has_period && found.is_some() { a.button href=(link("usage/refund")) { (ui.t("refund-these")) } }
        a.button href=(link("usage.csv")) { (ui.t("export")) }
    };
    Ok(Refused::status_on(refused.as_ref(), area.page(ui, &ui.t("usage"), tools, body)))
}

pub fn customer_link(names: &Names, id: CustomerId) -> Markup {
    html! { a href={ "/console/customers/" (id) } { (names.get(&id).cloned().unwrap_or_else(|| id.to_string())) } }
}

/// With `names`, it has a column of customers.
pub fn table(ui: &Ui, area: Area, rows: &[UsageRow], names: Option<&Names>) -> Markup {
    let mut columns = vec!["time", "customer", "request", "#status", "outcome", "#charged", "#duration"];
    columns.retain(|&column| column != "customer" || names.is_some());
    let rows = rows.iter().map(|row| {
        html! {
            td { a href=(area.path(&format!("usage/{}", row.id))) { (time(ui, row.time)) } }
            @if let Some(names) = names { td.clip { (customer_link(names, row.customer_id)) } }
            td.clip title=(row.path) { code { (row.method) " " (row.path) } }
            td.number { (row.status) }
            td { (badge(ui, "outcome", row.outcome.as_str())) }
            td.number {
                (number(row.charged))
                @if !row.refunded.is_zero() { p.hint { (ui.fill("refunded-part", &[("credits", number(row.refunded))])) } }
            }
            td.number { (number(row.duration_ms)) " ms" }
        }
    });
    widgets::table(ui, &ui.t("calls"), &columns, "no-calls", rows)
}

/// The page for one call. `actions` are shown below the explanation of its charge.
pub fn call(ui: &Ui, row: &UsageRow, customer: Option<Markup>, actions: Markup) -> Markup {
    let figures = [
        ("status", row.status.to_string()),
        ("route", row.route.to_string()),
        ("plan", row.plan.to_string()),
        ("price", number(row.price)),
        ("charged", number(row.charged)),
        ("forgiven", number(row.forgiven)),
        ("refunded", number(row.refunded)),
    ];
    // The reason of a charge that the operator made is free text.
    let own_reason = row.reason.as_deref().filter(|_| row.key_id.is_some() || row.charged.is_zero());
    let why = match own_reason {
        Some("not_enforced") => "why-not_enforced".to_owned(),
        _ if row.status == UsageRow::CANCELLED && !row.charged.is_zero() => "why-cancelled".to_owned(),
        _ if row.key_id.is_none() => "why-later-charge".to_owned(),
        _ => format!("why-{}", row.outcome.as_str()),
    };
    let or_nothing =
        |text: &Option<String>| html! { @if let Some(text) = text { code { (text) } } @else { (NOTHING) } };
    html! {
        section.card {
            h2 { (ui.t(if row.charged.is_zero() { "why-free" } else { "why-charged" })) }
            p { (ui.fill(&why, &figures)) }
            @if !row.charged.is_zero() && row.units.iter().flatten().next().is_some() { p { (ui.t("why-metered")) } }
            @if let Some(reason) = own_reason.and_then(|reason| ui.find(&format!("reason-{reason}"))) { p { (reason) } }
            @if !row.forgiven.is_zero() { p { (ui.fill("why-forgiven", &figures)) } }
            @if let Some(at) = row.refunded_at { p.notice.good { (ui.fill("was-refunded", &figures)) " " (time(ui, at)) } }
            (actions)
        }
        section.card {
            h2 { (ui.t("details")) }
            dl {
                dt { (ui.t("transaction-id")) } dd { code { (row.id) } }
                dt { (ui.t("time")) } dd { (time(ui, row.time)) }
                @if let Some(customer) = customer { dt { (ui.t("customer")) } dd { (customer) } }
                dt { (ui.t("request")) } dd { code { (row.method) " " (row.path) @if let Some(query) = &row.query { "?" (query) } } }
                dt { (ui.t("field-route")) } dd { (row.route) }
                dt { (ui.t("field-plan")) } dd { (row.plan) }
                dt { (ui.t("status")) } dd { (row.status) }
                dt { (ui.t("outcome")) } dd { (badge(ui, "outcome", row.outcome.as_str())) @if let Some(reason) = &row.reason { " " code { (reason) } } }
                @for (source, count) in row.units.iter().flatten() { dt { code { (source) } } dd { (number(count)) } }
                @for (name, value) in row.labels.iter().flatten() { dt { code { (LabelName::PREFIX) (name) } } dd { bdi { (value) } } }
                dt { (ui.t("price")) } dd { (money::price(ui, row.price)) }
                dt { (ui.t("charged")) } dd { (money::price(ui, row.charged)) }
                @if row.refunded_at.is_some() { dt { (ui.t("refunded")) } dd { (money::price(ui, row.refunded)) } }
                dt { (ui.t("duration")) } dd { (number(row.duration_ms)) " ms" }
                dt { (ui.t("attempts")) } dd { (row.attempts) }
                dt { (ui.t("field-key")) } dd { (or_nothing(&row.key_id.map(|key| key.to_string()))) }
                dt { (ui.t("field-idempotency_key")) } dd { (or_nothing(&row.idempotency_key)) }
                dt { (ui.t("client-ip")) } dd { (row.client_ip) }
            }
        }
    }
}
