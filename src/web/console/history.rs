//! A customer's calls, grants, payments, refunds and changes, in order.

use maud::{Markup, html};
use paystile_engine::{Action, CustomerId, Engine, HistoryEntry, Problem};
use paystile_ledger::Moment;

use super::{AREA, audit, payments};
use crate::web::widgets::{self, badge, number, time};
use crate::web::{Ui, grants, links};

const CURSOR: &str = "before";

/// Changes come from the audit log, so only those who may read it see them.
pub async fn card(engine: &Engine, ui: &Ui, customer: CustomerId) -> Result<Markup, Problem> {
    let history =
        engine.support().history(customer, ui.query.parsed(CURSOR)?, ui.may(Action::ReadAudit)).await?;
    let rows = history.entries.iter().map(|(at, entry)| row(ui, customer, *at, entry));
    let body = html! {
        (widgets::table(ui, &ui.t("history"), &["time", "event", "details"], "no-history", rows))
        (widgets::pager(ui, CURSOR, history.next.map(|next| next.to_string()).as_deref()))
    };
    Ok(widgets::card(&ui.t("history"), body))
}

fn row(ui: &Ui, customer: CustomerId, at: Moment, entry: &HistoryEntry) -> Markup {
    let credits = |id: &str, credits: u64| ui.fill(id, &[("credits", number(credits))]);
    let (event, details) = match entry {
        HistoryEntry::Calls(day) => {
            let filters = [("customer", &*customer.to_string()), ("from", &day.group), ("to", &day.group)];
            let counts = [("calls", day.calls), ("errors", day.errors), ("credits", day.credits)];
            let details = html! {
                (ui.fill("day-of-calls", &counts.map(|(name, count)| (name, number(count)))))
                @if day.refunded > 0 { " · " (credits("refunded-part", day.refunded)) }
            };
            (html! { a href=(links::usage_path(AREA, &filters)) { (ui.t("calls")) } }, details)
        }
        HistoryEntry::Grant(grant) => (
            html! { a href=(links::grant_path(grant.id)) { (credits("credits-granted", grant.credits.get())) } },
            html! {
                (grants::kind(ui, AREA, grant)) " " (grants::withdrawal(ui, grant))
                @if grant.reason.is_some() || grant.withdrawal_reason.is_some() { " · " (grants::reasons(ui, grant)) }
            },
        ),
        HistoryEntry::Payment(payment) => (
            html! { a href=(links::payment_path(payment.id)) { (ui.t("payment")) } },
            html! {
                (payments::amount(payment)) " " (badge(ui, "payment-status", payment.status.as_str()))
                @if let Some(reversed) = payments::reversed(payment) { " · " (ui.t("reversed")) ": " (reversed) }
            },
        ),
        HistoryEntry::Repayment(repayment) => (
            html! { (credits("credits-paid-back", repayment.credits.get())) },
            html! { (repayment.reference) },
        ),
        HistoryEntry::Change(change) => (
            html! { (ui.name("action", change.action.as_str())) },
            html! { details { summary { (change.actor.name.as_ref().unwrap_or(&change.actor.id)) } (audit::details(&change.details)) } },
        ),
    };
    html! {
        td { @if let HistoryEntry::Calls(day) = entry { (day.group) } @else { (time(ui, at)) } }
        td.prose { (event) }
        td.prose { (details) }
    }
}
