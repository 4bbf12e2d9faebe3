//! Erasing a customer, and what is shown of one afterwards.

use axum::response::Response;
use maud::html;
use paystile_engine::{Action, CustomerId};
use paystile_ledger::Moment;

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::form::Form;
use crate::web::links::customer_path;
use crate::web::widgets::{number, time};
use crate::web::{FormResult, PageResult, Ui, done};

pub async fn ask(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    let (customer, form) = (engine.customers().get(id).await?, Form::blank(&ui, "erase"));
    let body = html! {
        section.card.sheet {
            p { (ui.fill("erase-rule", &[("name", customer.name.clone()), ("credits", number(customer.balance))])) }
            @if customer.base_plan.is_some() { p.notice.wary { (ui.t("erase-subscription")) } }
            form method="post" action=(ui.path) { (form.submit("erase-for-good")) }
        }
    };
    let back = html! { a.button href=(customer_path(id)) { (ui.t("back")) } };
    Ok(AREA.page(&ui, &ui.t("erase-customer"), back, body))
}

pub async fn erase(Staff(engine): Staff, Id(id): Id<CustomerId>) -> FormResult {
    engine.customers().erase(id).await?;
    done(customer_path(id), "erased", &[("name", &id.to_string())])
}

pub fn erased_page(ui: &Ui, id: CustomerId, erased_at: Moment) -> Response {
    let body = html! {
        section.card {
            p { (ui.t("erased-rule")) }
            dl { dt { (ui.t("id")) } dd { code { (id) } } dt { (ui.t("time")) } dd { (time(ui, erased_at)) } }
        }
    };
    let tools = html! {
        a.button href={ "/console/usage?customer=" (id) } { (ui.t("all-calls")) }
        a.button href={ "/console/statements?customer=" (id) } { (ui.t("statements")) }
        @if ui.may(Action::ReadAudit) { a.button href={ "/console/audit?customer=" (id) } { (ui.t("audit")) } }
    };
    AREA.page(ui, &ui.t("erased-customer"), tools, body)
}
