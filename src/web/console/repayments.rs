//! An invoiced customer's repayments.

use maud::{Markup, html};
use paystile_engine::{Action, Customer, Page, Problem, RepaymentRecord, RepaymentRequest};

use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, number, time};
use crate::web::{Ui, money};

pub const CURSOR: &str = "repayments";
pub const FORM: &str = "repayment";

/// There is none for a customer who was never invoiced.
pub fn card(
    ui: &Ui,
    customer: &Customer,
    repayments: &Page<RepaymentRecord>,
    action: &str,
    refused: Option<&Refused>,
) -> Markup {
    let form = Form::new(ui, FORM, Fields::default(), refused);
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

pub fn read(ui: &Ui, fields: &Fields) -> Result<RepaymentRequest, Problem> {
    Ok(RepaymentRequest {
        credits: fields.credits("credits")?.unwrap_or_default(),
        reference: fields.text("reference").unwrap_or_default(),
        amount: fields.money("amount", ui.currency)?,
    })
}
