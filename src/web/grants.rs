//! A customer's grants, as both the operator and the customer see them.

use maud::{Markup, html};
use paystile_engine::{Action, Grant, Page};

use super::widgets::{self, NOTHING, maybe_time, number, time};
use super::{Ui, money};

pub const CURSOR: &str = "grants";

/// For the operator, a grant that has credits left can be expired.
pub fn table(ui: &Ui, grants: &Page<Grant>, for_operator: bool) -> Markup {
    let mut columns = vec!["time", "kind", "#credits", "#remaining"];
    columns.extend(ui.currency.map(|_| "#amount-paid"));
    columns.push("expires");
    if for_operator {
        columns.extend(["field-reason", "actions"]);
    }
    let rows = grants.items.iter().map(|grant| {
        html! {
            td { (time(ui, grant.created_at)) }
            td { (ui.name("kind", grant.kind.as_str())) }
            td.number { (number(grant.credits)) }
            td.number { (number(grant.remaining)) }
            (money::amount_cell(ui, grant.amount))
            td { (maybe_time(ui, grant.expires_at)) }
            @if for_operator {
                td.prose { (grant.reason.as_deref().unwrap_or(NOTHING)) }
                td.actions { @if !grant.remaining.is_zero() && ui.may(Action::ExpireGrant) {
                    (widgets::confirmed_action(ui, &format!("/console/grants/{}/expire", grant.id), "expire-grant"))
                } }
            }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("grants"), &columns, "no-grants", rows))
        (widgets::pager(ui, CURSOR, grants.next_cursor.as_deref()))
    }
}
