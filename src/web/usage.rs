//! The usage log, as both the operator and the customer see it.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use paystile_engine::{
    Action, CustomerId, Engine, KeyId, LabelName, Page, Problem, UsageFilter, UsageId, UsageRow,
};
use paystile_ledger::{Moment, Outcome};

use super::customer_choice::CustomerChoice;
use super::fields::Fields;
use super::form::{Form, Input};
use super::layout::Area;
use super::links::{self, Names};
use super::widgets::{self, badge, number, time};
use super::{PageResult, Ui, download, local_time};
use crate::api::extract::PageQuery;
use crate::api::usage::{UsageQuery, label_filters, period};

pub const FORM: &str = "usage";

/// A transaction id that is pasted into a filter opens its call.
pub fn pasted_call(ui: &Ui, area: Area) -> Option<Response> {
    let id: UsageId = ["customer", "key"].iter().find_map(|name| ui.query.get(name)?.parse().ok())?;
    Some(Redirect::to(&area.path(&format!("usage/{id}"))).into_response())
}

/// The filter in the page's address, but for its customer. `own` limits the keys that a prefix can name.
pub async fn filter(engine: &Engine, ui: &Ui, own: Option<CustomerId>) -> Result<UsageFilter, Problem> {
    let mut filter = query(ui)?.filter(&ui.calendar)?;
    Fields::require_order(filter.from, filter.to)?;
    if let Some(text) = filter.key.as_ref().filter(|text| text.parse::<KeyId>().is_err()) {
        let unclear = || Problem::invalid("key", "must be the id or the prefix of one key");
        let found = engine
            .support()
            .keys(text, own)
            .await
            .map_err(|problem| problem.field().map_or(problem.clone(), |_| unclear()))?;
        let [key] = &found[..] else { return Err(unclear()) };
        filter.key = Some(key.id.to_string());
    }
    Ok(UsageFilter { customer: own.map(|id| id.to_string()), ..filter })
}

pub async fn export(engine: &Engine, ui: &Ui, filter: Result<UsageFilter, Problem>) -> PageResult {
    let export = async {
        let filter = filter?;
        let last = filter.to.map_or(engine.now(), |end| Moment(end.0 - 1));
        let (first, last) = (filter.from.map(|start| ui.calendar.day(start)), ui.calendar.day(last));
        Ok((crate::api::usage::export(engine.clone(), filter, PageQuery::default()).await?, first, last))
    };
    download::file(ui, "usage", export.await)
}

fn query(ui: &Ui) -> Result<UsageQuery, Problem> {
    let fields = &ui.query;
    Ok(UsageQuery {
        customer: None,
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

/// The search form and its results. The console has a choice of customer, and their names.
pub fn search_page(
    ui: &Ui,
    area: Area,
    mut routes: Vec<String>,
    customer: Option<&CustomerChoice>,
    found: Option<(Page<UsageRow>, Option<Names>)>,
) -> Response {
    let is_console = matches!(area, Area::Console);
    let form = Form::new(ui, FORM, if is_console { with_local_times(ui) } else { ui.query.clone() });
    routes.extend(ui.query.text("route").filter(|route| route == UsageRow::NO_ROUTE));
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
                @if let Some(customer) = customer { (customer.field(ui, &form, Input::text("customer"))) }
                (form.filter("route", routes.into_iter().map(|name| (name.clone(), links::route_name(ui, &name)))))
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
                (form.apply("filter", html! {
                    button formaction=(area.path("usage.csv")) { (ui.t("export")) }
                    @if ui.may(Action::RefundCalls) && has_period && found.is_some() {
                        button formaction=(area.path("usage/refund")) { (ui.t("refund-these")) }
                    }
                }))
            }
        }
        @if let Some((page, names)) = &found {
            section.card {
                (table(ui, area, &page.items, names.as_ref()))
                (widgets::pager(ui, "cursor", page.next_cursor.as_deref()))
                @if ui.may(Action::RefundCalls) && !has_period && !page.items.is_empty() { p.hint { (ui.t("refund-needs-period")) } }
            }
        }
    };
    area.page(ui, &ui.t("usage"), html! {}, body)
}

/// With `names`, it has a column of customers.
pub fn table(ui: &Ui, area: Area, rows: &[UsageRow], names: Option<&Names>) -> Markup {
    let mut columns = vec!["time", "customer", "request", "#status", "outcome", "#charged", "#duration"];
    columns.retain(|&column| column != "customer" || names.is_some());
    let rows = rows.iter().map(|row| {
        html! {
            td { a href=(area.path(&format!("usage/{}", row.id))) { (time(ui, row.time)) } }
            @if let Some(names) = names { td.clip { (links::customer(names, row.customer_id)) } }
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
