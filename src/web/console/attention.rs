//! What waits for the operator: unknown outcomes, webhooks and mail that fail, and payments that need a decision.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{
    Action, Assignment, DeliveryFilter, DeliveryId, PaidSession, Payment, PaymentFilter, PaymentId,
    PaymentStatus, UsageFilter,
};
use paystile_ledger::Outcome;

use super::AREA;
use super::usage::resolve_buttons;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::payments::in_whole_units;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, NOTHING, number, time};
use crate::web::{PageResult, Shared, Ui, done, usage};

const PATH: &str = "/console/attention";

pub async fn show(State(app): Shared, ui: Ui) -> PageResult {
    let engine = &app.engine;
    let unknown = UsageFilter { outcome: Some(Outcome::Unknown), ..UsageFilter::default() };
    let calls = engine.usage().search(unknown, ui.query.paging("calls")?).await?;
    let mail = engine.mail().list(None, ui.query.paging("mail")?).await?;
    let readers = mail.items.iter().filter_map(|mail| mail.customer_id);
    let names = engine
        .customers()
        .names(calls.items.iter().map(|row| row.customer_id).chain(readers).collect())
        .await?;
    let webhooks = engine.outbox().list(DeliveryFilter::default(), ui.query.paging("webhooks")?).await?;
    let waiting = PaymentFilter { needs_attention: Some(true), ..PaymentFilter::default() };
    let payments = engine.payments().list(waiting, ui.query.paging("payments")?).await?;

    let call_rows = calls.items.iter().map(|row| {
        html! {
            td { a href={ "/console/usage/" (row.id) } { (time(&ui, row.time)) } }
            td.clip { (usage::customer_link(&names, row.customer_id)) }
            td.clip { code { (row.method) " " (row.path) } }
            td.number { (number(row.price)) }
            td.actions { (resolve_buttons(&ui, row)) }
        }
    });
    let webhook_rows = webhooks.items.iter().map(|delivery| {
        html! {
            td { (time(&ui, delivery.created_at)) }
            td { code { (delivery.topic) } }
            td.clip { (delivery.destination) }
            td { (widgets::badge(&ui, "delivery", delivery.status.as_str())) }
            td.prose { (delivery.last_error.as_deref().unwrap_or(NOTHING)) }
            td.actions { @if ui.may(Action::Resend) { (widgets::action(&ui, &format!("{PATH}/webhooks/{}", delivery.id), "resend")) } }
        }
    });
    let mail_rows = mail.items.iter().map(|mail| {
        html! {
            td { (time(&ui, mail.created_at)) }
            td { (ui.name("topic", &mail.topic)) }
            td.clip { @if let Some(id) = mail.customer_id { (usage::customer_link(&names, id)) } @else { (NOTHING) } }
            td { (widgets::badge(&ui, "delivery", mail.status.as_str())) }
            td.prose { (mail.last_error.as_deref().unwrap_or(NOTHING)) }
            td.actions { @if ui.may(Action::Resend) { (widgets::action(&ui, &format!("{PATH}/mail/{}", mail.id), "resend")) } }
        }
    });
    let payment_rows = payments.items.iter().map(|payment| {
        let path = format!("{PATH}/payments/{}", payment.id);
        html! {
            td { (time(&ui, payment.created_at)) }
            td.clip.short title=(payment.session.session_id) { code { (payment.session.session_id) } }
            td.clip { (payment.session.email.as_deref().unwrap_or(NOTHING)) }
            td.number { (amount(&payment.session)) }
            td.prose { (why(&ui, payment)) }
            td.actions {
                @if !ui.may(Action::DismissPayment) {} @else if payment.status == PaymentStatus::Granted {
                    (widgets::action(&ui, &format!("{path}/dismiss"), "dismiss"))
                } @else {
                    a.button href=(path) { (ui.t("assign")) } " " (widgets::confirmed_action(&ui, &format!("{path}/dismiss"), "dismiss"))
                }
            }
        }
    });
    let list = |name: &str, columns: &[&str], rows: Vec<Markup>, next: &Option<String>| {
        let title = ui.t(&format!("open-{name}"));
        let table = widgets::table(&ui, &title, columns, &format!("no-open-{name}"), rows);
        widgets::card(&title, html! { (table) (widgets::pager(&ui, name, next.as_deref())) })
    };
    let body = html! {
        (list("calls", &["time", "customer", "request", "#price", "actions"], call_rows.collect(), &calls.next_cursor))
        (list("webhooks", &["time", "event", "destination", "status", "last-error", "actions"], webhook_rows.collect(), &webhooks.next_cursor))
        @if ui.snapshot.config.mail.is_some() || !mail.items.is_empty() {
            (list("mail", &["time", "kind", "customer", "status", "last-error", "actions"], mail_rows.collect(), &mail.next_cursor))
        }
        (list("payments", &["time", "checkout", "field-email", "#amount", "field-reason", "actions"], payment_rows.collect(), &payments.next_cursor))
    };
    Ok(AREA.page(&ui, &ui.t("attention"), html! {}, body))
}

fn why(ui: &Ui, payment: &Payment) -> Markup {
    let reason = match payment.attention {
        Some(attention) => {
            ui.fill(&format!("payment-{}", attention.as_str()), &[("credits", number(payment.already_spent))])
        }
        None => ui.name("unmatched", payment.reason.as_deref().unwrap_or(NOTHING)),
    };
    html! {
        (reason)
        @if let Some(customer) = payment.customer_id {
            " " a href={ "/console/customers/" (customer) } { (ui.t("customer")) }
        }
    }
}

fn amount(session: &PaidSession) -> String {
    let paid = session.amount.zip(session.currency.as_ref());
    paid.map_or(NOTHING.to_owned(), |(amount, currency)| {
        format!("{} {}", number(in_whole_units(amount, currency)), currency.to_uppercase())
    })
}

pub async fn resend(Staff(engine): Staff, Id(id): Id<DeliveryId>) -> PageResult {
    engine.outbox().resend(id).await?;
    done(PATH, "resent")
}

pub async fn resend_mail(Staff(engine): Staff, Id(id): Id<DeliveryId>) -> PageResult {
    engine.mail().resend(id).await?;
    done(PATH, "mail-resent")
}

pub async fn payment(ui: Ui) -> PageResult {
    assign_page(&ui, None)
}

pub async fn assign(Staff(engine): Staff, ui: Ui, Id(id): Id<PaymentId>, fields: Fields) -> PageResult {
    let assigned = async {
        let assignment = Assignment {
            customer_id: fields.text("customer_id").unwrap_or_default(),
            credits: fields.credits("credits")?,
        };
        engine.payments().assign(id, assignment).await
    };
    match assigned.await {
        Ok(_) => done(PATH, "granted"),
        Err(problem) => assign_page(&ui, Some(&Refused { form: "assign", fields, problem })),
    }
}

pub async fn dismiss(Staff(engine): Staff, Id(id): Id<PaymentId>) -> PageResult {
    engine.payments().dismiss(id).await?;
    done(PATH, "dismissed")
}

fn assign_page(ui: &Ui, refused: Option<&Refused>) -> PageResult {
    let form = Form::new(ui, "assign", Fields::default(), refused);
    let body = html! {
        section.card.sheet {
            form method="post" action=(ui.path) {
                (form.input(Input { label: Some("field-customer"), hint: Some(&ui.t("customer-id-hint")), ..Input::text("customer_id").required() }))
                (form.input(Input { hint: Some(&ui.t("pack-hint")), ..Input::of("number", "credits") }))
                (form.submit("assign"))
            }
        }
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("assign-payment"), html! {}, body)))
}
