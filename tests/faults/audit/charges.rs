//! Promises 2 and 8: only what the upstream delivered is charged, and all of that is, at its price.

use super::{Case, File, Findings, must_be_seen, prices};
use crate::books::Row;
use crate::catalog::Pricing;
use crate::history::{Edit, Given};

pub fn check(file: &File<'_>, findings: &mut Findings) {
    for case in &file.cases {
        let Some(row) = case.row else { continue };
        let is_own = case.call.work.as_ref().is_none_or(|work| work.customer == file.record().id);
        findings.require(is_own, "8: the upstream works for the customer who pays", case);
        findings.require(
            has_current_terms(file, case),
            "8: a call has the plan and prices of its time",
            case,
        );
        let is_covered = file.record().is_rich;
        findings.require(
            row.forgiven == 0 || !is_covered,
            "8: nothing is forgiven that the balance covers",
            case,
        );

        if row.is_served() {
            findings.require(row.status < 500, "2: a row with a server error is free", case);
            findings.require(was_delivered(case), "2: a charge is for something that the upstream did", case);
        } else {
            findings.require(
                may_be_free(file, case, row),
                "8: an answer is paid for, even after a hang-up",
                case,
            );
        }
        // A socket that is interrupted keeps its instalments.
        let is_socket = case.call.job.route.pricing == Pricing::Socket && case.call.given == Given::All;
        if row.is_served() || is_socket {
            findings.require(has_its_price(case, row), "8: a call costs the price of its work", case);
        } else {
            findings.require(row.charged == 0 && row.forgiven == 0, "2: only a served call is charged", case);
        }

        let saw_error = case.call.seen.status() >= Some(500) || case.call.seen.ends_in_error;
        let has_paid = row.charged > row.refunded && !case.confirmed;
        findings.require(!saw_error || !has_paid, "2: a caller who got a server error does not pay", case);
    }
}

/// The upstream is told them, and `prices.rs` goes by that.
fn has_current_terms(file: &File<'_>, Case { call, .. }: &Case<'_>) -> bool {
    let (edits, Some(work)) = (&file.record().edits, &call.work) else { return true };
    let is_seen = |edit: &Edit| must_be_seen(&edit.request, call);
    let is_sent = |edit: &&Edit| call.seen.status.is_none_or(|(_, answered)| edit.request.sent <= answered);
    let mut possible = edits[edits.iter().rposition(is_seen).unwrap_or(0)..].iter().take_while(is_sent);
    possible.any(|edit| edit.plan == work.plan && edit.contract == work.contract)
}

/// Commands have a check of their own.
fn may_be_free(file: &File<'_>, case: &Case<'_>, row: &Row) -> bool {
    let was_answered = case.call.given == Given::All && !case.call.job.route.command;
    let answer_was_lost =
        matches!(row.outcome.as_str(), "timeout" | "upstream_error") && !case.call.seen.is_success();
    let node_failed = row.outcome == "interrupted" && (case.killed || file.history.logged.contains(&row.id));
    !was_answered || answer_was_lost || node_failed
}

fn was_delivered(case: &Case<'_>) -> bool {
    let (call, route) = (case.call, case.call.job.route);
    let is_metered = matches!(route.pricing, Pricing::Metered | Pricing::Chat);
    let read_to_the_end = is_metered || route.command || !call.seen.hung_up;
    case.confirmed || call.given >= if read_to_the_end { Given::All } else { Given::Start }
}

fn has_its_price(case: &Case<'_>, row: &Row) -> bool {
    let cost = row.charged + row.forgiven;
    let Some(work) = &case.call.work else {
        // An earlier call of its job did the work that was confirmed.
        return case.confirmed && cost == prices::cost_without_figures(case.call.job.route);
    };
    let whole = prices::cost(work, work.units.filter(|_| !case.confirmed));
    if work.route.pricing != Pricing::Socket {
        return cost == whole;
    }
    let delivered = if row.is_served() { prices::cost(work, Some(case.call.seen.units)) } else { 0 };
    (delivered..=whole).contains(&cost)
}
