//! Payments through Stripe: the list of all, and one with the form that assigns it.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, Assignment, Payment, PaymentFilter, PaymentId, PaymentStatus, Problem};

use super::{AREA, attention};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::app::App;
use crate::payments::with_currency;
use crate::web::customer_choice::CustomerChoice;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::links::{self, Names};
use crate::web::widgets::{self, NOTHING, badge, card, number, time};
use crate::web::{FormResult, PageResult, Shared, Ui, done};

pub const COLUMNS: [&str; 6] = ["time", "customer", "#amount", "status", "field-reason", "actions"];
const FILTER: &str = "payments";

pub async fn list(State(app): Shared, mut ui: Ui) -> PageResult {
    let customer = CustomerChoice::read(&app, ui.query.get("customer")).await?;
    let found = async {
        let filter = PaymentFilter {
            customer: customer.id("customer")?,
            status: ui.query.parsed("status")?,
            needs_attention: None,
        };
        app.engine.payments().list(filter, ui.query.paging("cursor")?).await
    }
    .await;
    let found = ui.filtered(FILTER, found)?.unwrap_or_default();
    let names = app
        .engine
        .customers()
        .names(found.items.iter().filter_map(|payment| payment.customer_id).collect())
        .await?;
    let form = Form::new(&ui, FILTER, ui.query.clone());
    let statuses = PaymentStatus::ALL
        .iter()
        .map(|status| (status.as_str().to_owned(), ui.name("payment-status", status.as_str())));
    let statuses = [(String::new(), ui.t("any"))].into_iter().chain(statuses).collect();
    let body = html! {
        section.card {
            form.fields.filters.times {
                (customer.field(&ui, &form, Input::text("customer")))
                (form.select_among(Input { label: Some("status"), ..Input::text("status") }, statuses))
                (form.apply("filter", html! {}))
            }
        }
        section.card {
            (widgets::table(&ui, &ui.t("payments"), &COLUMNS, "no-payments", rows(&ui, &found.items, &names)))
            (widgets::pager(&ui, "cursor", found.next_cursor.as_deref()))
        }
    };
    Ok(AREA.page(&ui, &ui.t("payments"), html! {}, body))
}

pub fn rows(ui: &Ui, payments: &[Payment], names: &Names) -> Vec<Markup> {
    let row = |payment: &Payment| {
        let path = links::payment_path(payment.id);
        html! {
            td { a href=(path) { (time(ui, payment.created_at)) } }
            td.clip { @if let Some(id) = payment.customer_id { (links::customer(names, id)) } @else { (payment.session.email.as_deref().unwrap_or(NOTHING)) } }
            td.number { (amount(payment)) }
            td { (badge(ui, "payment-status", payment.status.as_str())) }
            td.prose { (why(ui, payment).as_deref().unwrap_or(NOTHING)) }
            td.actions {
                @if can_assign(ui, payment) { a.button href=(path) { (ui.t("assign")) } " " }
                (dismiss_button(ui, payment))
            }
        }
    };
    payments.iter().map(row).collect()
}

fn can_assign(ui: &Ui, payment: &Payment) -> bool {
    payment.status != PaymentStatus::Granted && ui.may(Action::AssignPayment)
}

fn dismiss_button(ui: &Ui, payment: &Payment) -> Markup {
    let path = format!("{}/dismiss", links::payment_path(payment.id));
    match payment.status {
        _ if !ui.may(Action::DismissPayment) => html! {},
        PaymentStatus::Unmatched => widgets::confirmed_action(ui, &path, "dismiss", &amount(payment)),
        PaymentStatus::Granted if payment.attention.is_some() => widgets::action(ui, &path, "dismiss"),
        _ => html! {},
    }
}

fn why(ui: &Ui, payment: &Payment) -> Option<String> {
    let spent = [("credits", number(payment.already_spent))];
    let reason = payment.reason.as_ref().filter(|_| payment.status != PaymentStatus::Granted);
    (payment.attention.map(|attention| ui.fill(&format!("payment-{}", attention.as_str()), &spent)))
        .or_else(|| reason.map(|reason| ui.name("unmatched", reason)))
}

pub fn amount(payment: &Payment) -> String {
    in_its_currency(payment, payment.session.amount)
}

/// What has been refunded or disputed, if anything.
pub fn reversed(payment: &Payment) -> Option<String> {
    (payment.reversed > 0).then(|| in_its_currency(payment, payment.reversed.try_into().ok()))
}

fn in_its_currency(payment: &Payment, amount: Option<i64>) -> String {
    amount
        .zip(payment.session.currency.as_ref())
        .map_or(NOTHING.to_owned(), |(amount, currency)| with_currency(amount, currency))
}

async fn get(app: &App, id: PaymentId) -> Result<Payment, Problem> {
    app.engine.support().payment(&id.to_string()).await?.ok_or_else(|| Problem::not_found("payment"))
}

pub async fn show(State(app): Shared, ui: Ui, Id(id): Id<PaymentId>) -> PageResult {
    let payment = get(&app, id).await?;
    let names = app.engine.customers().names(payment.customer_id.into_iter().collect()).await?;
    let assignment = if can_assign(&ui, &payment) {
        assign_form(&app, &ui, &payment).await?
    } else {
        html! {}
    };
    let session = &payment.session;
    let stripe_ids = [
        ("checkout", Some(&session.session_id)),
        ("payment-intent", session.payment_intent_id.as_ref()),
        ("subscription", session.subscription_id.as_ref()),
        ("payment-link", session.payment_link_id.as_ref()),
        ("client-reference", session.client_reference_id.as_ref()),
    ];
    let details = html! { dl {
        dt { (ui.t("time")) } dd { (time(&ui, payment.created_at)) }
        dt { (ui.t("amount")) } dd { (amount(&payment)) }
        @if let Some(reversed) = reversed(&payment) { dt { (ui.t("reversed")) } dd { (reversed) } }
        dt { (ui.t("status")) } dd { (badge(&ui, "payment-status", payment.status.as_str())) " " (why(&ui, &payment).unwrap_or_default()) }
        @if let Some(id) = payment.customer_id { dt { (ui.t("customer")) } dd { (links::customer(&names, id)) } }
        @if let Some(credits) = payment.credits { dt { (ui.t("credits")) } dd {
            @if let Some(grant) = payment.grant_id { a href=(links::grant_path(grant)) { (number(credits)) } } @else { (number(credits)) }
        } }
        dt { (ui.t("field-email")) } dd { (session.email.as_deref().unwrap_or(NOTHING)) }
        @for (label, id) in stripe_ids { @if let Some(id) = id { dt { (ui.t(label)) } dd { code { (id) } } } }
        dt { (ui.t("id")) } dd { code { (id) } }
    } };
    let body = html! { (card(&ui.t("details"), details)) (assignment) };
    Ok(AREA.page(&ui, &ui.t("payment"), dismiss_button(&ui, &payment), body))
}

/// It suggests the customer whom the payment names, or who has the payer's address.
async fn assign_form(app: &App, ui: &Ui, payment: &Payment) -> Result<Markup, Problem> {
    let mut likely = payment.customer_id.map(|id| id.to_string());
    for clue in payment.session.client_reference_id.iter().chain(&payment.session.email) {
        if likely.is_none() {
            likely = CustomerChoice::read(app, Some(clue)).await?.id("customer_id").unwrap_or_default();
        }
    }
    let credits = payment
        .credits
        .filter(|_| payment.session.subscription_id.is_none())
        .map(|credits| credits.to_string());
    let form = Form::new(ui, "assign", Fields::from_iter([("customer_id", likely), ("credits", credits)]));
    let customer = CustomerChoice::read(app, form.value("customer_id")).await?;
    Ok(html! {
        section.card.sheet {
            h2 { (ui.t("assign-payment")) }
            form method="post" action=(ui.path) {
                (customer.field(ui, &form, Input { hint: Some(&ui.t("customer-hint")), ..Input::text("customer_id").required() }))
                (form.input(Input { hint: Some(&ui.t("pack-hint")), ..Input::of("number", "credits") }))
                (form.submit("assign"))
            }
        }
    })
}

pub async fn assign(
    State(app): Shared,
    Staff(engine): Staff,
    Id(id): Id<PaymentId>,
    fields: Fields,
) -> FormResult {
    let customer_id =
        CustomerChoice::read(&app, fields.get("customer_id")).await?.id("customer_id")?.unwrap_or_default();
    let names = engine.customers().names(customer_id.parse().into_iter().collect()).await?;
    let payment =
        engine.payments().assign(id, Assignment { customer_id, credits: fields.credits("credits")? }).await?;
    let name = names.into_values().next().unwrap_or_default();
    done(links::payment_path(id), "assigned", &[("name", &name), ("amount", &amount(&payment))])
}

pub async fn dismiss(Staff(engine): Staff, Id(id): Id<PaymentId>) -> FormResult {
    done(attention::PATH, "dismissed", &[("amount", &amount(&engine.payments().dismiss(id).await?))])
}
