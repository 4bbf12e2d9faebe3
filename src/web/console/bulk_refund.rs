//! Refunding every call of a usage search, after a preview. The filter is in the query of both requests.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use paystile_engine::{BulkRefund, LabelName, RefundTotals, UsageFilter};
use paystile_ledger::Moment;

use super::{AREA, usage};
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::links::{self, Names};
use crate::web::widgets::{card, figure, maybe_time, number};
use crate::web::{FormResult, PageResult, Shared, Ui, done, money};

const FILTERS: [&str; 7] =
    ["route", "status", "reason", "method", "key", "idempotency_key", "min_duration_ms"];

pub async fn preview(State(app): Shared, ui: Ui) -> PageResult {
    let ui = &ui;
    let mut filter = match usage::filter(&app, ui).await {
        Err(problem) if problem.field().is_some() => {
            return Ok(Redirect::to(&search_path(ui)).into_response());
        }
        other => other?,
    };
    // Calls that arrive after the preview are no part of what the operator confirms.
    let next = Moment(app.engine.now().0 + 1);
    if filter.from < Some(next) {
        filter.to = filter.to.min(Some(next));
    }
    let totals = app.engine.refunds().preview(filter.clone()).await?;
    // A name could come to mean another customer before the operator confirms.
    let (to, customer) = (filter.to.unwrap_or(next).to_string(), filter.customer.clone().unwrap_or_default());
    let action = ui.query.link(&ui.path, &[("to", &to), ("customer", &customer)]);
    let names = app.engine.customers().names(customer.parse().into_iter().collect()).await?;
    let form = Form::blank(ui, "refund");
    let body = html! {
        (figures(ui, totals))
        (conditions(ui, &filter, &names))
        section.card {
            @if totals.calls == 0 { p.empty { (ui.t("nothing-to-refund")) } } @else {
                p { (ui.t("refund-all-rule")) }
                form.fields method="post" action=(action) {
                    (form.input(Input::text("reason")))
                    (form.submit("refund-all"))
                }
            }
        }
    };
    let back = html! { a.button href=(search_path(ui)) { (ui.t("back-to-calls")) } };
    Ok(AREA.page(ui, &ui.t("refund-preview"), back, body))
}

pub async fn refund(State(app): Shared, Staff(engine): Staff, ui: Ui, fields: Fields) -> FormResult {
    let (filter, reference) =
        (usage::filter(&app, &ui).await?, format!("console-{:016x}", fastrand::u64(..)));
    let totals =
        engine.refunds().refund_all(BulkRefund { filter, reference, reason: fields.text("reason") }).await?;
    let [calls, customers, credits] = [totals.calls, totals.customers, totals.credits].map(number);
    let what = if totals.calls == 0 { "refunded-none" } else { "refunded-all" };
    done(search_path(&ui), what, &[("calls", &calls), ("customers", &customers), ("credits", &credits)])
}

fn search_path(ui: &Ui) -> String {
    ui.query.link(&AREA.path("usage"), &[])
}

pub fn figures(ui: &Ui, totals: RefundTotals) -> Markup {
    html! { .figures {
        (figure(&ui.t("calls"), &number(totals.calls)))
        (figure(&ui.t("customers"), &number(totals.customers)))
        (money::figure(ui, "credits", totals.credits))
    } }
}

fn conditions(ui: &Ui, filter: &UsageFilter, names: &Names) -> Markup {
    let list = html! { dl {
        dt { (ui.t("from-time")) } dd { (maybe_time(ui, filter.from)) }
        dt { (ui.t("to-time")) } dd { (maybe_time(ui, filter.to)) }
        @for &id in names.keys() { dt { (ui.t("customer")) } dd { (links::customer(names, id)) } }
        @if let Some(outcome) = filter.outcome { dt { (ui.t("outcome")) } dd { (ui.name("outcome", outcome.as_str())) } }
        @for name in FILTERS {
            @if let Some(value) = ui.query.get(name) { dt { (ui.name("field", name)) } dd { code { (value) } } }
        }
        @for (name, value) in ui.query.all().filter(|(name, _)| name.starts_with(LabelName::PREFIX)) {
            dt { code { (name) } } dd { bdi { (value) } }
        }
    } };
    card(&ui.t("which-calls"), list)
}
