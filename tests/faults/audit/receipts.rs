//! Promise 3: what a caller was told is in the books.

use super::{Case, File, Findings};
use crate::books::Row;
use crate::catalog::Api;
use crate::history::Receipt;

/// The errors that the run's plain calls can earn. `keys.rs` and `balances.rs` check the cause of some.
const EXPECTED_CODES: [&str; 12] = [
    "call_in_progress",
    "credits_in_flight",
    "insufficient_credits",
    "invalid_key",
    "key_cap_reached",
    "outcome_unknown",
    "response_not_stored",
    "store_unavailable",
    "upstream_broken",
    "upstream_busy",
    "upstream_timeout",
    "upstream_unreachable",
];

pub fn check(file: &File<'_>, findings: &mut Findings) {
    for case in &file.cases {
        let seen = &case.call.seen;
        let job = case.call.job;
        let is_expected = seen.code.as_deref().is_none_or(|code| EXPECTED_CODES.contains(&code))
            || job.wording.is_trick && seen.status() == Some(400);
        let had_a_server = job.route.api == Api::Careful && seen.has_code("upstream_unreachable");
        findings.require(!had_a_server, "7: a server that dies leaves its upstream's other in use", case);
        findings.require(is_expected, "1: a call is refused only for a true reason", case);
        let needs_row = case.call.attempts > 0 && (case.call.job.route.command || !case.killed);
        findings.require(case.row.is_some() || !needs_row, "3: a call that was made has its row", case);

        let Some(receipt) = &seen.receipt else {
            let is_answer = seen.complete && seen.code.is_none();
            findings.require(!is_answer, "3: an upstream's answer comes with a receipt", case);
            continue;
        };
        let named = file.case_of(&receipt.id);
        findings.require(named.is_some(), "3: a receipt has its row", case);
        if let Some(row) = named.and_then(|named| named.row).filter(|_| !receipt.replayed) {
            findings.require(agrees(case, receipt, row), "3: a receipt agrees with its row", case);
        }
    }
}

fn agrees(case: &Case<'_>, receipt: &Receipt, row: &Row) -> bool {
    let (seen, route) = (&case.call.seen, case.call.job.route);
    if case.row.is_none_or(|own| own.id != row.id) || !row.route.starts_with(route.name) {
        return false;
    }
    let is_billable = matches!(seen.status(), Some(200 | 404));
    match receipt.charged {
        // A stream is charged before its end is seen.
        None => !seen.is_success() || row.is_served(),
        Some(charged) if is_billable => {
            row.is_served() && charged == row.charged && Some(row.status) == seen.status()
        }
        // A command that failed may be confirmed before its receipt, or after.
        Some(charged) if route.command => {
            charged == 0 && !row.is_served() || case.confirmed && [0, row.charged].contains(&charged)
        }
        Some(charged) => charged == 0 && !row.is_served() && Some(row.status) == seen.status(),
    }
}
