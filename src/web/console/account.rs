//! One customer's page: balance, grants, keys and calls.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{
    Action, Code, CustomerId, CustomerStatus, Engine, GrantFilter, GrantId, GrantRequest, Paging, UsageFilter,
};

use super::customers::path;
use super::{AREA, erasure, repayments};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::chart::{Days, Measure};
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, NOTHING, card};
use crate::web::{PageResult, Shared, Ui, done, grants, keys, money, usage, users};

const GRANT_FORM: &str = "grant";

pub async fn show(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    page(&engine, &ui, id, html! {}, None).await
}

pub async fn page(
    engine: &Engine,
    ui: &Ui,
    id: CustomerId,
    notice: Markup,
    refused: Option<&Refused>,
) -> PageResult {
    let (customer, own) = (engine.customers().get_even_if_erased(id).await?, Some(id.to_string()));
    if let Some(erased_at) = customer.erased_at {
        return Ok(erasure::erased_page(ui, id, erased_at));
    }
    let team = engine.users().list(id, ui.query.paging(users::CURSOR)?).await?;
    let has_mail = ui.snapshot.config.mail.is_some();
    let granted = engine
        .grants()
        .list(
            GrantFilter { customer: own.clone(), ..GrantFilter::default() },
            ui.query.paging(grants::CURSOR)?,
        )
        .await?;
    let issued = engine.keys().list(id, ui.query.paging(keys::CURSOR)?).await?;
    let repaid = engine.repayments().list(id, ui.query.paging(repayments::CURSOR)?).await?;
    let calls = engine
        .usage()
        .search(UsageFilter { customer: own.clone(), ..UsageFilter::default() }, Paging::new(Some(10), None)?)
        .await?;
    let days = Days::read(engine, own, 30).await?;

    let to = |rest: &str| format!("{}/{rest}", path(id));
    let is_active = customer.status == CustomerStatus::Active;
    let tools = html! {
        @if ui.may(Action::ChangeCustomer) || ui.may(Action::SetTerms) { a.button href=(to("edit")) { (ui.t("edit")) } }
        @if is_active && ui.may(Action::MakeSignInLink) { (widgets::action(ui, &to("sign-in-link"), "make-link")) }
        @if ui.may(Action::ChangeCustomer) {
            @if is_active { (widgets::confirmed_action(ui, &to("suspend"), "suspend")) }
            @else { (widgets::action(ui, &to("activate"), "activate")) }
        }
        @if ui.may(Action::ReadAudit) { a.button href={ "/console/audit?customer=" (id) } { (ui.t("audit")) } }
        @if ui.may(Action::EraseCustomer) { a.button href=(to("erase")) { (ui.t("erase")) } }
    };
    let body = html! {
        (notice)
        .columns {
            section.card {
                (money::figure(ui, "balance", customer.balance.get()))
                dl {
                    @if !customer.credit_limit.is_zero() || !customer.owed.is_zero() {
                        dt { (ui.t("owed")) } dd { (money::credits(ui, customer.owed.get())) }
                        dt { (ui.t("field-credit_limit")) } dd { (money::credits(ui, customer.credit_limit.get())) }
                    }
                    dt { (ui.t("status")) } dd { (widgets::badge(ui, "status", customer.status.as_str())) }
                    dt { (ui.t("field-plan")) } dd { (customer.plan) }
                    dt { (ui.t("field-email")) } dd { (customer.email.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("field-invite_code")) } dd { (customer.invite_code.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("field-external_id")) } dd { (customer.external_id.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("field-customer")) } dd { code { (id) } }
                }
            }
            (days.chart(ui, Measure::Credits))
        }
        (repayments::card(ui, &customer, &repaid, &to("repayments"), refused))
        (card(&ui.t("grants"), html! {
            (grants::table(ui, &granted, true))
            @if ui.may(Action::Grant) { (grant_form(ui, &to("grants"), refused)) }
        }))
        (card(&ui.t("keys"), html! {
            (keys::table(ui, AREA, &issued, engine.now()))
            @if ui.may(Action::CreateKey) { (keys::form(ui, &to("keys"), refused)) }
        }))
        @if has_mail || !team.items.is_empty() {
            (card(&ui.t("team"), html! {
                (users::table(ui, AREA, &team))
                @if has_mail && ui.may(Action::InviteUser) { (users::form(ui, &to("users"), refused)) }
            }))
        }
        (card(&ui.t("recent-calls"), html! {
            (usage::table(ui, AREA, &calls.items, None))
            p.pager { a.button href={ "/console/usage?customer=" (id) } { (ui.t("all-calls")) } }
        }))
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &customer.name, tools, body)))
}

fn grant_form(ui: &Ui, action: &str, refused: Option<&Refused>) -> Markup {
    let form = Form::new(ui, GRANT_FORM, Fields::default(), refused);
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-grant")) }
            form.fields method="post" action=(action) {
                // A unique reference, so that submitting the form twice grants only once.
                input type="hidden" name="reference" value=(format!("console-{:016x}", fastrand::u64(..)));
                (form.input(Input::of("number", "credits").required()))
                (money::amount_input(ui, &form, "grant-amount-hint"))
                (form.input(Input::text("reason")))
                (form.input(Input::of("date", "expires_at")))
                (form.submit("grant"))
            }
        }
    }
}

pub async fn grant(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    let granted = async {
        let request = GrantRequest {
            credits: fields.credits("credits")?.unwrap_or_default(),
            reason: fields.text("reason"),
            reference: fields.text("reference"),
            expires_at: fields.end_of_day("expires_at", &engine.calendar())?,
            amount: fields.money("amount", ui.currency)?,
        };
        engine.grants().create(id, request).await
    };
    match granted.await {
        Ok(_) => done(&path(id), "granted"),
        Err(problem) => {
            page(&engine, &ui, id, html! {}, Some(&Refused { form: GRANT_FORM, fields, problem })).await
        }
    }
}

pub async fn repay(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    let repaid = async { engine.repayments().create(id, repayments::read(&ui, &fields)?).await };
    let problem = match repaid.await {
        Ok(_) => return done(&path(id), "repaid"),
        // It is more than what is owed.
        Err(problem) if problem.code() == Code::Conflict => problem.with("field", "credits"),
        Err(problem) => problem,
    };
    page(&engine, &ui, id, html! {}, Some(&Refused { form: repayments::FORM, fields, problem })).await
}

pub async fn expire_grant(Staff(engine): Staff, Id(id): Id<GrantId>) -> PageResult {
    engine.grants().expire(id).await?;
    done(&path(id.customer()), "expired")
}

pub async fn sign_in_link(
    State(app): Shared,
    Staff(engine): Staff,
    ui: Ui,
    Id(id): Id<CustomerId>,
) -> PageResult {
    let link = crate::api::sign_in_link::sign_in_link(&app, &engine, id).await?;
    page(&engine, &ui, id, widgets::secret(&ui, "link-works-once", &link.url), None).await
}
