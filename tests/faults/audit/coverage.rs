//! Counts the kinds of case that an audit has seen.

use super::File;
use crate::tally::Tally;

pub fn count(file: &File<'_>, tally: &Tally) {
    for case in &file.cases {
        let (call, seen) = (case.call, &case.call.seen);
        tally.count("calls");
        tally.count_if(seen.receipt.is_some(), "calls: with a receipt");
        tally.count_if(seen.receipt.as_ref().is_some_and(|receipt| receipt.replayed), "calls: replayed");
        tally.count_if(!seen.complete && !seen.hung_up, "calls: broken off");
        if let Some(code) = &seen.code {
            tally.count(&format!("error: {code}"));
        }
        let Some(row) = case.row else { continue };
        match row.reason.as_deref().filter(|_| matches!(row.outcome.as_str(), "timeout" | "interrupted")) {
            Some(reason) => tally.count(&format!("row: {}, {reason}", row.outcome)),
            None => tally.count(&format!("row: {}", row.outcome)),
        }
        let outlived_its_lease = row.reason.as_deref() == Some("gateway_stopped") && seen.complete
            || seen.has_code("outcome_unknown") && seen.receipt.is_none() && call.attempts > 0;
        tally.count_if(outlived_its_lease, "calls: finished by a node that was taken for dead");
        tally.count_if(row.forgiven > 0, "calls: with a part forgiven");
        tally.count_if(case.confirmed && row.is_served(), "unknown: confirmed");
        if row.charged > 0 {
            tally.count_if(seen.hung_up, "calls: hung up and charged");
            tally.count_if(call.job.route.command, "calls: keyed and charged");
            tally.count_if(call.job.route.metered, "calls: metered and charged");
            tally.count_if(call.script.streamed, "calls: streamed and charged");
        }
        if row.refunded_at.is_some() {
            let asked = file.history.refunds.contains_key(&row.id);
            tally.count(if asked { "refunds: asked for" } else { "refunds: of a charge with no receipt" });
        }
    }
    for grant in file.account.grants.iter().filter(|grant| grant.kind == "manual") {
        tally.count("grants");
        let deleted = file.history.deletions.contains_key(&grant.id);
        tally.count_if(grant.expired > 0 && deleted, "grants: deleted with credits left");
        tally.count_if(grant.expired > 0 && !deleted, "grants: expired with credits left");
    }
}
