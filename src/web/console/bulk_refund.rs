//! Refunding every call of a usage search, after a preview. The filter is in the query of both requests.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{BulkRefund, LabelName, RefundTotals, UsageFilter};
use paystile_ledger::Moment;

use super::AREA;
use crate::api::staff::Staff;
use crate::app::App;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{card, figure, maybe_time, number};
use crate::web::{PageResult, Shared, Ui, money, usage};

const FORM: &str = "refund";
const FILTERS: [&str; 9] = [
    "customer",
    "route",
    "outcome",
    "status",
    "reason",
    "method",
    "key",
    "idempotency_key",
    "min_duration_ms",
];

pub async fn preview(State(app): Shared, ui: Ui) -> PageResult {
    preview_page(&app, &ui, None).await
}

async fn preview_page(app: &App, ui: &Ui, refused: Option<&Refused>) -> PageResult {
    let mut filter = usage::query(ui)?.filter(&ui.calendar)?;
    // Calls that arrive after the preview are no part of what the operator confirms.
    let next = Moment(app.engine.now().0 + 1);
    if filter.from < Some(next) {
        filter.to = filter.to.min(Some(next));
    }
    let totals = app.engine.refunds().preview(filter.clone()).await?;
    let action = ui.query.link(&ui.path, &[("to", &filter.to.unwrap_or(next).to_string())]);
    let form = Form::new(ui, FORM, Fields::default(), refused);
    let body = html! {
        (figures(ui, totals))
        (conditions(ui, &filter))
        section.card {
            @if totals.calls == 0 && refused.is_none() { p.empty { (ui.t("nothing-to-refund")) } } @else {
                p { (ui.t("refund-all-rule")) }
                form.fields method="post" action=(action) {
                    // A unique reference, so that submitting the form twice refunds only once.
                    input type="hidden" name="reference" value=(format!("console-{:016x}", fastrand::u64(..)));
                    (form.input(Input::text("reason")))
                    (form.submit("refund-all"))
                }
            }
        }
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("refund-preview"), back(ui), body)))
}

pub async fn refund(State(app): Shared, Staff(engine): Staff, ui: Ui, fields: Fields) -> PageResult {
    let filter = usage::query(&ui)?.filter(&ui.calendar)?;
    let reference = fields.text("reference").unwrap_or_default();
    let refund = BulkRefund { filter: filter.clone(), reference, reason: fields.text("reason") };
    match engine.refunds().refund_all(refund).await {
        Ok(totals) => {
            let body = html! {
                p.notice.good role="status" { (ui.t("refunded-all")) }
                (figures(&ui, totals))
                (conditions(&ui, &filter))
            };
            Ok(AREA.page(&ui, &ui.t("refund"), back(&ui), body))
        }
        Err(problem) if problem.field() == Some("reason") => {
            preview_page(&app, &ui, Some(&Refused { form: FORM, fields, problem })).await
        }
        Err(problem) => Err(problem.into()),
    }
}

fn back(ui: &Ui) -> Markup {
    html! { a.button href=(ui.query.link(&AREA.path("usage"), &[])) { (ui.t("back-to-calls")) } }
}

fn figures(ui: &Ui, totals: RefundTotals) -> Markup {
    html! { .figures {
        (figure(&ui.t("calls"), &number(totals.calls)))
        (figure(&ui.t("customers"), &number(totals.customers)))
        (money::figure(ui, "credits", totals.credits))
    } }
}

fn conditions(ui: &Ui, filter: &UsageFilter) -> Markup {
    let list = html! { dl {
        dt { (ui.t("from-time")) } dd { (maybe_time(ui, filter.from)) }
        dt { (ui.t("to-time")) } dd { (maybe_time(ui, filter.to)) }
        @for name in FILTERS {
            @if let Some(value) = ui.query.get(name) { dt { (ui.name("field", name)) } dd { code { (value) } } }
        }
        @for (name, value) in ui.query.all().filter(|(name, _)| name.starts_with(LabelName::PREFIX)) {
            dt { code { (name) } } dd { bdi { (value) } }
        }
    } };
    card(&ui.t("which-calls"), list)
}
