//! One customer's page: balance, grants, keys and calls.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{
    Code, CustomerId, CustomerStatus, GrantFilter, GrantId, GrantRequest, IssuedKey, KeyId, Paging,
    UsageFilter,
};

use super::customers::path;
use super::{AREA, repayments};
use crate::api::extract::Id;
use crate::app::App;
use crate::web::chart::{Days, Measure};
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, NOTHING, card};
use crate::web::{PageResult, Shared, Ui, done, grants, keys, money, usage};

const GRANT_FORM: &str = "grant";

pub async fn show(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    page(&app, &ui, id, html! {}, None).await
}

async fn page(app: &App, ui: &Ui, id: CustomerId, notice: Markup, refused: Option<&Refused>) -> PageResult {
    let (engine, own) = (&app.engine, Some(id.to_string()));
    let customer = engine.customers().get(id).await?;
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
    let tools = html! {
        a.button href=(to("edit")) { (ui.t("edit")) }
        @if customer.status == CustomerStatus::Active {
            (widgets::action(ui, &to("sign-in-link"), "make-link"))
            (widgets::confirmed_action(ui, &to("suspend"), "suspend"))
        } @else { (widgets::action(ui, &to("activate"), "activate")) }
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
        (card(&ui.t("grants"), html! { (grants::table(ui, &granted, true)) (grant_form(ui, &to("grants"), refused)) }))
        (card(&ui.t("keys"), html! { (keys::table(ui, AREA, &issued, engine.now(), |_| true)) (keys::form(ui, &to("keys"), refused)) }))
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

pub async fn grant(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    let granted = async {
        let request = GrantRequest {
            credits: fields.credits("credits")?.unwrap_or_default(),
            reason: fields.text("reason"),
            reference: fields.text("reference"),
            expires_at: fields.end_of_day("expires_at", &app.engine.calendar())?,
            amount: fields.money("amount", ui.currency)?,
        };
        app.engine.grants().create(id, request).await
    };
    match granted.await {
        Ok(_) => done(&path(id), "granted"),
        Err(problem) => {
            page(&app, &ui, id, html! {}, Some(&Refused { form: GRANT_FORM, fields, problem })).await
        }
    }
}

pub async fn repay(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    let repaid = async { app.engine.repayments().create(id, repayments::read(&ui, &fields)?).await };
    let problem = match repaid.await {
        Ok(_) => return done(&path(id), "repaid"),
        // It is more than what is owed.
        Err(problem) if problem.code() == Code::Conflict => problem.with("field", "credits"),
        Err(problem) => problem,
    };
    page(&app, &ui, id, html! {}, Some(&Refused { form: repayments::FORM, fields, problem })).await
}

pub async fn expire_grant(State(app): Shared, Id(id): Id<GrantId>) -> PageResult {
    app.engine.grants().expire(id).await?;
    done(&path(id.customer()), "expired")
}

pub async fn issue_key(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    match async { app.engine.keys().issue(id, keys::read(&fields, &app.engine.calendar())?).await }.await {
        Ok(issued) => show_key(&app, &ui, issued).await,
        Err(problem) => {
            page(&app, &ui, id, html! {}, Some(&Refused { form: keys::FORM, fields, problem })).await
        }
    }
}

pub async fn rotate_key(State(app): Shared, ui: Ui, Id(id): Id<KeyId>) -> PageResult {
    show_key(&app, &ui, app.engine.keys().rotate(id, keys::GRACE).await?).await
}

async fn show_key(app: &App, ui: &Ui, issued: IssuedKey) -> PageResult {
    page(app, ui, issued.details.customer_id, keys::shown_once(ui, &issued), None).await
}

pub async fn revoke_key(State(app): Shared, Id(id): Id<KeyId>) -> PageResult {
    app.engine.keys().revoke(id).await?;
    done(&path(app.engine.keys().get(id).await?.customer_id), "revoked")
}

pub async fn sign_in_link(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    let link = crate::api::sign_in_link::sign_in_link(&app, id).await?;
    page(&app, &ui, id, widgets::secret(&ui, "link-works-once", &link.url), None).await
}
