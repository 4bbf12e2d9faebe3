//! Granting credits, and one grant with the form that takes it back.

use maud::{Markup, html};
use paystile_engine::{Action, CustomerId, GrantId, GrantRequest};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::widgets::{NOTHING, card, expiry, number, time};
use crate::web::{FormResult, PageResult, Ui, done, grants, links, money};

pub fn form(ui: &Ui, action: &str) -> Markup {
    let form = Form::blank(ui, "grant");
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-grant")) }
            form.fields method="post" action=(action) {
                (form.input(Input::of("number", "credits").required()))
                (money::amount_input(ui, &form, "grant-amount-hint"))
                (form.input(Input::text("reason")))
                (form.input(Input::of("date", "expires_at")))
                (form.submit("grant"))
            }
        }
    }
}

pub async fn create(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> FormResult {
    let customer = engine.customers().get(id).await?;
    let request = GrantRequest {
        credits: fields.credits("credits")?.unwrap_or_default(),
        reason: fields.text("reason"),
        reference: None,
        expires_at: fields.end_of_day("expires_at", &ui.calendar)?,
        amount: fields.money("amount", ui.currency)?,
    };
    let credits = number(engine.grants().create(id, request).await?.grant.credits);
    done(links::customer_path(id), "granted", &[("name", &customer.name), ("credits", &credits)])
}

pub async fn show(Staff(engine): Staff, ui: Ui, Id(id): Id<GrantId>) -> PageResult {
    let grant = engine.grants().get(id).await?;
    let names = engine.customers().names(vec![id.customer()]).await?;
    let paid = ui.currency.zip(grant.amount).map(|(currency, amount)| currency.show(amount.get().into()));
    let details = html! { dl {
        dt { (ui.t("customer")) } dd { (links::customer(&names, id.customer())) }
        dt { (ui.t("time")) } dd { (time(&ui, grant.created_at)) }
        dt { (ui.t("kind")) } dd { (grants::kind(&ui, AREA, &grant)) " " (grants::withdrawal(&ui, &grant)) }
        dt { (ui.t("credits")) } dd { (number(grant.credits)) }
        dt { (ui.t("remaining")) } dd { (number(grant.remaining)) }
        @if !grant.expired.is_zero() { dt { (ui.t("expired-or-taken")) } dd { (number(grant.expired)) } }
        @if let Some(paid) = paid { dt { (ui.t("amount-paid")) } dd { (paid) } }
        dt { (ui.t("expires")) } dd { (expiry(&ui, grant.expires_at)) }
        dt { (ui.t("field-reason")) } dd { (grants::reasons(&ui, &grant)) }
        dt { (ui.t("field-reference")) } dd { code { (grant.reference.as_deref().unwrap_or(NOTHING)) } }
        dt { (ui.t("id")) } dd { code { (id) } }
    } };
    let form = Form::blank(&ui, "take-back");
    let body = html! {
        (card(&ui.t("details"), details))
        @if !grant.remaining.is_zero() && ui.may(Action::ExpireGrant) {
            section.card.sheet {
                p { (ui.fill("take-back-rule", &[("credits", number(grant.remaining))])) }
                form method="post" action={ (ui.path) "/expire" } { (form.input(Input::text("reason"))) (form.submit("take-back")) }
            }
        }
    };
    Ok(AREA.page(&ui, &ui.t("one-grant"), html! {}, body))
}

pub async fn take_back(Staff(engine): Staff, Id(id): Id<GrantId>, fields: Fields) -> FormResult {
    let customer = engine.customers().get(id.customer()).await?;
    let taken = engine.grants().expire(id, fields.text("reason")).await?;
    let what = if taken.is_zero() { "nothing-left" } else { "taken-back" };
    done(links::customer_path(customer.id), what, &[("name", &customer.name), ("credits", &number(taken))])
}
