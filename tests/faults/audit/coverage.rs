//! Counts the kinds of case that an audit has seen.

use super::{File, refunds};
use crate::catalog::{CHEAP, FIRST_EDITION, Pricing, RELOADED};
use crate::tally::Tally;

pub fn count(file: &File<'_>, tally: &Tally) {
    for case in &file.cases {
        let (call, seen) = (case.call, &case.call.seen);
        tally.count("calls");
        tally.count_if(seen.receipt.is_some(), "calls: with a receipt");
        tally.count_if(seen.receipt.as_ref().is_some_and(|receipt| receipt.replayed), "calls: replayed");
        tally.count_if(!seen.complete && !seen.hung_up, "calls: broken off");
        tally.count_if(seen.ends_in_error, "calls: ended in an error event");
        tally.count_if(call.job.wording.is_trick && seen.status() == Some(400), "tricks: refused");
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
        tally.count_if(row.is_unconfirmed(), "calls: listed as unconfirmed");
        tally.count_if(
            row.is_unconfirmed() && seen.status() >= Some(500),
            "calls: listed as unconfirmed after a 503",
        );
        if let Some(work) = call.work.as_ref().filter(|_| row.charged > 0) {
            let route = work.route;
            for (happened, what) in [
                (seen.hung_up, "calls: hung up and charged"),
                (route.command, "calls: keyed and charged"),
                (matches!(route.pricing, Pricing::Metered | Pricing::Chat), "calls: metered and charged"),
                (call.script.streamed, "calls: streamed and charged"),
                (route.pricing == Pricing::Image, "calls: by their request's price"),
                (route.name == CHEAP.name && work.contract.is_some(), "calls: at a contract's price"),
                (
                    route.name == RELOADED.name && work.edition != Some(FIRST_EDITION),
                    "calls: at a reloaded price",
                ),
                (route.pricing == Pricing::Socket, "sockets: charged"),
                (call.job.wording.is_trick, "tricks: charged"),
            ] {
                tally.count_if(happened, what);
            }
        }
        if row.refunded > 0 {
            tally.count(match file.history.refunds.contains_key(&row.id) {
                true => "refunds: asked for",
                false if refunds::covering(file.history, row).next().is_some() => "refunds: among many",
                false => "refunds: of a charge with no receipt",
            });
        }
    }
    for grant in &file.account.grants {
        let deleted = file.history.deletions.contains_key(&grant.id);
        tally.count_if(grant.kind == "allowance", "grants: allowances");
        tally.count_if(grant.kind == "payment", "grants: payments");
        tally.count_if(grant.kind == "payment" && grant.expired > 0, "grants: payments reversed");
        if grant.kind == "manual" {
            tally.count("grants");
            tally.count_if(grant.expired > 0 && deleted, "grants: deleted with credits left");
            tally.count_if(grant.expired > 0 && !deleted, "grants: expired with credits left");
        }
    }
}
