//! A customer's grants, as both the operator and the customer see them.

use maud::{Markup, html};
use paystile_engine::{Action, Grant, Page, UsageId};
use paystile_ledger::GrantKind;
use paystile_ledger::NewGrant;

use super::layout::Area;
use super::widgets::{self, NOTHING, expiry, number, time};
use super::{Ui, links, money};

pub const CURSOR: &str = "grants";

/// The reasons that Paystile stores by itself, with their messages.
const OWN_REASONS: [(&str, &str); 4] = [
    (NewGrant::OPENING_BALANCE, "grant-opening"),
    (NewGrant::TRIAL, "grant-trial"),
    (NewGrant::NO_RECEIPT, "grant-no-receipt"),
    (NewGrant::RESTORED, "grant-restored"),
];

/// Only the operator sees reasons.
pub fn table(ui: &Ui, area: Area, grants: &Page<Grant>) -> Markup {
    let for_operator = matches!(area, Area::Console);
    let mut columns = vec!["time", "kind", "#credits", "#remaining"];
    columns.extend(ui.currency.map(|_| "#amount-paid"));
    columns.push("expires");
    if for_operator {
        columns.extend(["field-reason", "actions"]);
    }
    let rows = grants.items.iter().map(|grant| {
        html! {
            td { @if for_operator { a href=(links::grant_path(grant.id)) { (time(ui, grant.created_at)) } } @else { (time(ui, grant.created_at)) } }
            td { (kind(ui, area, grant)) }
            td.number { (number(grant.credits)) }
            td.number { (number(grant.remaining)) }
            (money::amount_cell(ui, grant.amount))
            td { @if grant.withdrawn_at.is_some() { (withdrawal(ui, grant)) } @else { (expiry(ui, grant.expires_at)) } }
            @if for_operator {
                td.prose { (reasons(ui, grant)) }
                td.actions { @if !grant.remaining.is_zero() && ui.may(Action::ExpireGrant) {
                    a.button href=(links::grant_path(grant.id)) { (ui.t("take-back-link")) }
                } }
            }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("grants"), &columns, "no-grants", rows))
        (widgets::pager(ui, CURSOR, grants.next_cursor.as_deref()))
    }
}

/// The refund of one call links to that call.
pub fn kind(ui: &Ui, area: Area, grant: &Grant) -> Markup {
    let call = grant
        .reference
        .as_ref()
        .filter(|_| grant.kind == GrantKind::Refund)
        .and_then(|id| id.parse::<UsageId>().ok());
    let name = ui.name("kind", grant.kind.as_str());
    html! { @if let Some(call) = call { a href=(area.path(&format!("usage/{call}"))) { (name) } } @else { (name) } }
}

pub fn withdrawal(ui: &Ui, grant: &Grant) -> Markup {
    html! { @if let Some(at) = grant.withdrawn_at { span.badge.wary { (ui.t("taken-back")) } " " (time(ui, at)) } }
}

/// Why it was granted, and why it was taken back.
pub fn reasons(ui: &Ui, grant: &Grant) -> Markup {
    let reason = grant.reason.as_deref().unwrap_or(NOTHING);
    html! {
        (OWN_REASONS.iter().find(|(own, _)| *own == reason).map_or_else(|| reason.to_owned(), |(_, id)| ui.t(id)))
        @if let Some(reason) = &grant.withdrawal_reason { p.hint { (ui.t("taken-back")) ": " (reason) } }
    }
}
