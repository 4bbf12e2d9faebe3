//! What waits for the operator: unknown outcomes, unconfirmed charges, webhooks and mail that fail, and payments that
//! need a decision.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{
    Action, Code, DeliveryFilter, DeliveryId, DeliveryStatus, PaymentFilter, Problem, UsageFilter, UsageRow,
};
use paystile_ledger::Outcome;

use super::usage::resolve_buttons;
use super::{AREA, bulk_refund, payments};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::app::App;
use crate::web::widgets::{self, NOTHING, number, time};
use crate::web::{FormResult, PageResult, Shared, Ui, done, links};

pub const PATH: &str = "/console/attention";

pub async fn show(State(app): Shared, ui: Ui) -> PageResult {
    let engine = &app.engine;
    let unknown = UsageFilter { outcome: Some(Outcome::Unknown), ..UsageFilter::default() };
    let calls = engine.usage().search(unknown, ui.query.paging("calls")?).await?;
    let mail = engine.mail().list(None, ui.query.paging("mail")?).await?;
    let webhooks = engine.outbox().list(DeliveryFilter::default(), ui.query.paging("webhooks")?).await?;
    let waiting = PaymentFilter { needs_attention: Some(true), ..PaymentFilter::default() };
    let paid = engine.payments().list(waiting, ui.query.paging("payments")?).await?;
    let customers = (calls.items.iter().map(|row| row.customer_id))
        .chain(mail.items.iter().filter_map(|mail| mail.customer_id))
        .chain(paid.items.iter().filter_map(|payment| payment.customer_id));
    let names = engine.customers().names(customers.collect()).await?;

    let call_rows = calls.items.iter().map(|row| {
        html! {
            td { a href={ "/console/usage/" (row.id) } { (time(&ui, row.time)) } }
            td.clip { (links::customer(&names, row.customer_id)) }
            td.clip { code { (row.method) " " (row.path) } }
            td.number { (number(row.price)) }
            td.actions { (resolve_buttons(&ui, row)) }
        }
    });
    let progress = |status: DeliveryStatus, tries: u32, error: &Option<String>, path: String| {
        html! {
            td { (widgets::badge(&ui, "delivery", status.as_str())) }
            td.number { (tries) }
            td.prose { @if let Some(error) = error { code { (error) } } @else { (NOTHING) } }
            td.actions { @if ui.may(Action::Resend) { (widgets::action(&ui, &path, "resend")) } }
        }
    };
    let webhook_rows = webhooks.items.iter().map(|delivery| {
        html! {
            td { (time(&ui, delivery.created_at)) }
            td { code { (delivery.topic) } }
            td.clip.short title=(delivery.destination) { code { (delivery.destination) } }
            (progress(delivery.status, delivery.failures, &delivery.last_error, format!("{PATH}/webhooks/{}", delivery.id)))
        }
    });
    let mail_rows = mail.items.iter().map(|mail| {
        html! {
            td { (time(&ui, mail.created_at)) }
            td { (ui.name("topic", &mail.topic)) }
            td.clip { @if let Some(id) = mail.customer_id { (links::customer(&names, id)) } @else { (NOTHING) } }
            (progress(mail.status, mail.failures, &mail.last_error, format!("{PATH}/mail/{}", mail.id)))
        }
    });
    let list = |name: &str, columns: &[&str], rows: Vec<Markup>, next: &Option<String>| {
        let title = ui.t(&format!("open-{name}"));
        let can_resend = columns.contains(&"#tries") && !rows.is_empty() && ui.may(Action::Resend);
        widgets::card(
            &title,
            html! {
                (widgets::table(&ui, &title, columns, &format!("no-open-{name}"), rows))
                (widgets::pager(&ui, name, next.as_deref()))
                @if can_resend { .pager { (widgets::action(&ui, &format!("{PATH}/{name}"), "resend-all")) } }
            },
        )
    };
    let unconfirmed = unconfirmed_charges(&app, &ui).await?;
    let body = html! {
        (unconfirmed)
        (list("calls", &["time", "customer", "request", "#price", "actions"], call_rows.collect(), &calls.next_cursor))
        (list("webhooks", &["time", "event", "destination", "status", "#tries", "last-error", "actions"], webhook_rows.collect(), &webhooks.next_cursor))
        @if ui.snapshot.config.mail.is_some() || !mail.items.is_empty() {
            (list("mail", &["time", "kind", "customer", "status", "#tries", "last-error", "actions"], mail_rows.collect(), &mail.next_cursor))
        }
        (list("payments", &payments::COLUMNS, payments::rows(&ui, &paid.items, &names), &paid.next_cursor))
    };
    Ok(AREA.page(&ui, &ui.t("attention"), html! {}, body))
}

/// Empty unless some are still to be refunded.
async fn unconfirmed_charges(app: &App, ui: &Ui) -> Result<Markup, Problem> {
    let Some(filter) = app.engine.support().unconfirmed() else { return Ok(html! {}) };
    let [from, to] = [filter.from, filter.to].map(|time| time.unwrap_or_default().to_string());
    let pairs = [("reason", UsageRow::UNCONFIRMED), ("from", &from), ("to", &to)];
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let totals = app.engine.refunds().preview(filter).await?;
    let content = html! {
        p { (ui.t("unconfirmed-charges-why")) }
        (bulk_refund::figures(ui, totals))
        .pager {
            a.button href={ (AREA.path("usage")) "?" (query) } { (ui.t("see-these-calls")) }
            @if ui.may(Action::RefundCalls) {
                a.button href={ (AREA.path("usage/refund")) "?" (query) } { (ui.t("refund-these")) }
            }
        }
    };
    Ok(html! { @if totals.calls > 0 { (widgets::card(&ui.t("unconfirmed-charges"), content)) } })
}

pub async fn resend(Staff(engine): Staff, Id(id): Id<DeliveryId>) -> FormResult {
    resent(engine.outbox().resend(id).await.map(|delivery| delivery.id.to_string()), "webhook")
}

pub async fn resend_mail(Staff(engine): Staff, Id(id): Id<DeliveryId>) -> FormResult {
    resent(engine.mail().resend(id).await.map(|mail| mail.id.to_string()), "mail")
}

/// A delivery leaves the outbox when it arrives.
fn resent(name: Result<String, Problem>, kind: &str) -> FormResult {
    match name {
        Err(problem) if problem.code() == Code::NotFound => done(PATH, &format!("{kind}-delivered"), &[]),
        name => done(PATH, &format!("{kind}-resent"), &[("name", &name?)]),
    }
}

pub async fn resend_all(Staff(engine): Staff) -> FormResult {
    done(PATH, "webhooks-resent", &[("count", &number(engine.outbox().resend_all().await?))])
}

pub async fn resend_all_mail(Staff(engine): Staff) -> FormResult {
    done(PATH, "mails-resent", &[("count", &number(engine.mail().resend_all().await?))])
}
