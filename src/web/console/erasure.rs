//! Erasing a customer, and what is shown of one afterwards.

use axum::response::Response;
use maud::html;
use paystile_engine::{Action, Code, Customer, CustomerId};
use paystile_ledger::Moment;

use super::AREA;
use super::customers::path;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::form::{Fields, Form, Refused};
use crate::web::widgets::{number, time};
use crate::web::{PageResult, Ui, done};

const FORM: &str = "erase";

pub async fn ask(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    Ok(question(&ui, &engine.customers().get(id).await?, None))
}

fn question(ui: &Ui, customer: &Customer, refused: Option<&Refused>) -> Response {
    let form = Form::new(ui, FORM, Fields::default(), refused);
    let body = html! {
        section.card.sheet {
            p { (ui.fill("erase-rule", &[("name", customer.name.clone()), ("credits", number(customer.balance))])) }
            @if customer.base_plan.is_some() { p.notice.wary { (ui.t("erase-subscription")) } }
            form method="post" action=(ui.path) { (form.submit("erase-for-good")) }
        }
    };
    Refused::status_on(refused, AREA.page(ui, &ui.t("erase-customer"), html! {}, body))
}

pub async fn erase(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    match engine.customers().erase(id).await {
        Ok(()) => done(&path(id), "erased"),
        Err(problem) if problem.code() == Code::Conflict => Ok(question(
            &ui,
            &engine.customers().get(id).await?,
            Some(&Refused { form: FORM, fields, problem }),
        )),
        Err(problem) => Err(problem.into()),
    }
}

pub fn erased_page(ui: &Ui, id: CustomerId, erased_at: Moment) -> Response {
    let body = html! {
        section.card {
            p { (ui.t("erased-rule")) }
            dl { dt { (ui.t("field-customer")) } dd { code { (id) } } dt { (ui.t("time")) } dd { (time(ui, erased_at)) } }
        }
    };
    let tools = html! {
        a.button href={ "/console/usage?customer=" (id) } { (ui.t("all-calls")) }
        a.button href={ "/console/statements?customer=" (id) } { (ui.t("statements")) }
        @if ui.may(Action::ReadAudit) { a.button href={ "/console/audit?customer=" (id) } { (ui.t("audit")) } }
    };
    AREA.page(ui, &ui.t("erased-customer"), tools, body)
}
