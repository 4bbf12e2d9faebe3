//! Promise 2: only what the upstream delivered is charged, and at its price.

use super::{Case, File, Findings};
use crate::books::Row;
use crate::catalog::METERED_FALLBACK;
use crate::history::Given;
use crate::tally::Tally;
use crate::traffic::RICH;

pub fn check(file: &File<'_>, findings: &mut Findings, tally: &Tally) {
    for case in &file.cases {
        let Some(row) = case.row else { continue };
        if !row.is_served() {
            findings.require(row.charged == 0 && row.forgiven == 0, "2: only a served call is charged", case);
            findings.require(
                may_be_free(file, case, row),
                "4: an answer is paid for, even after a hang-up",
                case,
            );
            continue;
        }
        findings.require(row.status < 500, "2: a row with a server error is free", case);
        findings.require(was_delivered(case), "2: a charge is for something that the upstream did", case);
        findings.require(has_its_price(case, row), "4: a call costs its price", case);
        let is_covered = file.customer < RICH;
        findings.require(
            row.forgiven == 0 || !is_covered,
            "4: nothing is forgiven that the balance covers",
            case,
        );

        let is_listed = row.reason.as_deref() == Some("unconfirmed");
        tally.count_if(is_listed, "calls: listed as unconfirmed");

        let saw_error = case.call.seen.status() >= Some(500);
        if saw_error && row.charged > 0 && row.refunded_at.is_none() && !case.confirmed {
            // A commit landed unheard, and its node died before it could refund it. The other nodes must say so.
            let refund_was_lost = case.killed && is_listed;
            findings.require(refund_was_lost, "2: a caller who got a server error does not pay", case);
            tally.count_if(
                refund_was_lost,
                "refunds: lost to a kill during an outage, and listed as unconfirmed",
            );
        }
    }
}

/// Commands have a check of their own.
fn may_be_free(file: &File<'_>, case: &Case<'_>, row: &Row) -> bool {
    let was_answered = case.call.given == Given::All && !case.call.job.route.command;
    let answer_was_lost = matches!(row.outcome.as_str(), "timeout" | "upstream_error");
    let node_failed = row.outcome == "interrupted" && (case.killed || file.history.logged.contains(&row.id));
    !was_answered || answer_was_lost || node_failed
}

fn was_delivered(case: &Case<'_>) -> bool {
    let (call, route) = (case.call, case.call.job.route);
    let read_to_the_end = route.metered || route.command || !call.seen.hung_up;
    case.confirmed || call.given >= if read_to_the_end { Given::All } else { Given::Start }
}

fn has_its_price(case: &Case<'_>, row: &Row) -> bool {
    let (job, cost) = (case.call.job, row.charged + row.forgiven);
    if job.route.metered && case.confirmed {
        cost == METERED_FALLBACK
    } else {
        cost == job.route.cost(job.number)
    }
}
