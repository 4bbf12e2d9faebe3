//! Promise 4: no grant or refund is lost, invented or doubled, and no credit expires without cause.

use std::collections::HashMap;

use super::{Case, File, Findings};
use crate::books::Grant;

pub fn check(file: &File<'_>, findings: &mut Findings) {
    let (history, mut by_reference) = (file.history, HashMap::new());
    for grant in &file.account.grants {
        let reference = grant.reference.as_deref().unwrap_or_default();
        let other = by_reference.insert(reference, grant);
        findings.require(other.is_none(), "4: a grant or refund is made once", &(grant, other));
        let asked = history.grants.get(reference).filter(|asked| asked.customer == file.customer);
        let has_cause = match grant.kind.as_str() {
            "manual" => asked.is_some_and(|asked| asked.credits == grant.credits),
            "refund" => file.case_of(reference).is_some_and(|case| is_due(file, case, grant)),
            _ => false,
        };
        findings.require(
            has_cause,
            "4: every grant and refund has its cause",
            &(grant, file.case_of(reference)),
        );

        let has_ended =
            history.deletions.contains_key(&grant.id) || asked.is_some_and(|asked| asked.expires.is_some());
        let stray = if has_ended { grant.remaining } else { grant.expired };
        findings.require(stray == 0, "4: credits expire when they should, and only then", grant);
    }

    for (reference, asked) in history.grants.iter().filter(|(_, asked)| asked.customer == file.customer) {
        let is_kept = asked.request.done.is_none() || by_reference.contains_key(reference.as_str());
        findings.require(
            is_kept && asked.request.created <= 1,
            "4: an acknowledged grant is kept, once",
            asked,
        );
    }
    for row in &file.account.rows {
        let (refund, asked) = (by_reference.get(row.id.as_str()), history.refunds.get(&row.id));
        let is_kept =
            asked.is_none_or(|asked| asked.created <= 1 && (asked.done.is_none() || refund.is_some()));
        let agrees = refund.is_some() == row.refunded_at.is_some();
        findings.require(is_kept && agrees, "4: an acknowledged refund is kept, once", &(row, asked, refund));
    }
}

/// The operator asked for it, or the node gave up on the charge and the caller never learned of it.
fn is_due(file: &File<'_>, case: &Case<'_>, refund: &Grant) -> bool {
    let seen = &case.call.seen;
    let knew = seen.receipt.as_ref().is_some_and(|receipt| receipt.charged.is_some() || seen.complete);
    case.row.is_some_and(|row| {
        let gave_up = !knew && file.history.logged.contains(&row.id);
        row.charged == refund.credits && (gave_up || file.history.refunds.contains_key(&row.id))
    })
}
