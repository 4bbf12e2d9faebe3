//! An invoiced customer's repayments.

use maud::{Markup, html};
use paystile_engine::{Action, Customer, CustomerId, Page, RepaymentRecord, RepaymentRequest};

use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::widgets::{self, number, time};
use crate::web::{FormResult, Ui, done, links, money};

pub const CURSOR: &str = "repayments";

/// There is none for a customer who was never invoiced.
pub fn card(ui: &Ui, customer: &Customer, repayments: &Page<RepaymentRecord>, action: &str) -> Markup {
    let form = Form::blank(ui, "repayment");
    let has_form = (!customer.owed.is_zero() || form.was_refused()) && ui.may(Action::Repay);
    if !has_form && customer.owed.is_zero() && customer.credit_limit.is_zero() && repayments.items.is_empty()
    {
        return html! {};
    }
    let mut columns = vec!["time", "field-reference", "#credits"];
    columns.extend(ui.currency.map(|_| "#amount-paid"));
    let rows = repayments.items.iter().map(|repayment| {
        html! {
            td { (time(ui, repayment.created_at)) }
            td.prose { (repayment.reference) }
            td.number { (number(repayment.credits)) }
            (money::amount_cell(ui, repayment.amount))
        }
    });
    let most = ui.fill("repay-hint", &[("credits", number(customer.owed))]);
    let body = html! {
        (widgets::table(ui, &ui.t("repayments"), &columns, "no-repayments", rows))
        (widgets::pager(ui, CURSOR, repayments.next_cursor.as_deref()))
        @if has_form {
            details.adder open[form.was_refused()] {
                summary { (ui.t("new-repayment")) }
                form.fields method="post" action=(action) {
                    (form.input(Input { label: Some("credits-repaid"), hint: Some(&most), ..Input::of("number", "credits").required() }))
                    (money::amount_input(ui, &form, "repayment-amount-hint"))
                    (form.input(Input { hint: Some(&ui.t("reference-hint")), ..Input::text("reference").required() }))
                    (form.submit("record"))
                }
            }
        }
    };
    widgets::card(&ui.t("repayments"), body)
}

pub async fn create(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> FormResult {
    let customer = engine.customers().get(id).await?;
    let request = RepaymentRequest {
        credits: fields.credits("credits")?.unwrap_or_default(),
        reference: fields.text("reference").unwrap_or_default(),
        amount: fields.money("amount", ui.currency)?,
    };
    let repaid = engine.repayments().create(id, request).await?;
    let arguments = [("name", customer.name.as_str()), ("reference", &repaid.repayment.reference)];
    done(links::customer_path(id), if repaid.is_new { "repaid" } else { "repaid-before" }, &arguments)
}
