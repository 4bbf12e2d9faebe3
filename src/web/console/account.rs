//! One customer's page: balance, history, grants, keys, team and calls.

use axum::extract::State;
use maud::html;
use paystile_engine::{Action, CustomerId, CustomerStatus, GrantFilter, Paging, UsageFilter};

use super::{AREA, erasure, history, repayments};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::chart::{Days, Measure};
use crate::web::links::{self, customer_path as path};
use crate::web::widgets::{self, NOTHING, card};
use crate::web::{FormResult, PageResult, Shared, Ui, done, grants, keys, money, usage, users};

pub async fn show(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    let (engine, ui) = (&engine, &ui);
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
    let history = history::card(engine, ui, id).await?;

    let to = |rest: &str| format!("{}/{rest}", path(id));
    let is_active = customer.status == CustomerStatus::Active;
    let tools = html! {
        @if ui.may(Action::ChangeCustomer) || ui.may(Action::SetTerms) { a.button href=(to("edit")) { (ui.t("edit")) } }
        @if is_active && ui.may(Action::MakeSignInLink) { (widgets::action(ui, &to("sign-in-link"), "make-link")) }
        @if ui.may(Action::ChangeCustomer) {
            @if is_active { (widgets::confirmed_action(ui, &to("suspend"), "suspend", &customer.name)) }
            @else { (widgets::action(ui, &to("activate"), "activate")) }
        }
        a.button href={ "/console/statements?customer=" (id) } { (ui.t("statements")) }
        @if ui.may(Action::ReadAudit) { a.button href={ "/console/audit?customer=" (id) } { (ui.t("audit")) } }
        @if ui.may(Action::EraseCustomer) { a.button href=(to("erase")) { (ui.t("erase")) } }
    };
    let body = html! {
        .columns {
            section.card {
                (money::figure(ui, "balance", customer.balance.get()))
                dl {
                    @if !customer.credit_limit.is_zero() || !customer.owed.is_zero() {
                        dt { (ui.t("owed")) } dd { (money::credits(ui, customer.owed.get())) }
                        dt { (ui.t("field-credit_limit")) } dd { (money::credits(ui, customer.credit_limit.get())) }
                    }
                    dt { (ui.t("status")) } dd { (widgets::badge(ui, "status", customer.status.as_str())) }
                    dt { (ui.t("field-plan")) } dd { (links::plan(ui, AREA, &customer.plan)) }
                    dt { (ui.t("field-email")) } dd { (customer.email.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("field-invite_code")) } dd { (customer.invite_code.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("field-external_id")) } dd { (customer.external_id.as_deref().unwrap_or(NOTHING)) }
                    dt { (ui.t("id")) } dd { code { (id) } }
                }
            }
            (days.chart(ui, Measure::Credits))
        }
        (repayments::card(ui, &customer, &repaid, &to("repayments")))
        (card(&ui.t("grants"), html! {
            (grants::table(ui, AREA, &granted))
            @if ui.may(Action::Grant) { (super::grants::form(ui, &to("grants"))) }
        }))
        (card(&ui.t("keys"), html! {
            (keys::table(ui, AREA, &issued, engine.now()))
            @if ui.may(Action::CreateKey) { (keys::form(ui, &to("keys"), &customer.plan)) }
        }))
        @if has_mail || !team.items.is_empty() {
            (card(&ui.t("team"), html! {
                (users::table(ui, AREA, &team))
                @if has_mail && ui.may(Action::InviteUser) { (users::form(ui, &to("users"))) }
            }))
        }
        (history)
        (card(&ui.t("recent-calls"), html! {
            (usage::table(ui, AREA, &calls.items, None))
            p.pager { a.button href={ "/console/usage?customer=" (id) } { (ui.t("all-calls")) } }
        }))
    };
    Ok(AREA.page(ui, &customer.name, tools, body))
}

pub async fn sign_in_link(State(app): Shared, Staff(engine): Staff, Id(id): Id<CustomerId>) -> FormResult {
    let customer = engine.customers().get(id).await?;
    let link = crate::api::sign_in_link::sign_in_link(&app, &engine, id).await?;
    Ok(done(path(id), "link-made", &[("name", &customer.name)])?.showing("link-works-once", link.url))
}
