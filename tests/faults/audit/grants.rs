//! Promise 4: no grant, payment or repayment is lost, invented or doubled, and no credit expires without cause.

use std::collections::{HashMap, HashSet};

use super::{File, Findings};
use crate::history::GrantRequest;

pub fn check(file: &File<'_>, findings: &mut Findings) {
    let (history, account) = (file.history, file.account);
    let bought = account.grants.iter().filter(|grant| matches!(grant.kind.as_str(), "manual" | "payment"));
    let bought =
        bought.map(|grant| (grant.reference.as_deref().unwrap_or_default(), grant.credits, grant.amount));
    compare(file, bought, &history.grants, findings);
    let repaid = account.repayments.iter().map(|paid| (paid.reference.as_str(), paid.credits, paid.amount));
    compare(file, repaid, &history.repayments, findings);

    let (allowed, most) =
        (account.statement.granted.allowance, file.record().edits.iter().map(|edit| edit.allowance).max());
    findings.require(
        Some(allowed) == most,
        "8: changing plans gives one day's allowance, once",
        &(allowed, &file.record().edits),
    );

    for grant in &account.grants {
        let asked = grant.reference.as_ref().and_then(|reference| history.grants.get(reference));
        let has_ended = history.deletions.contains_key(&grant.id)
            || asked.is_some_and(|asked| asked.expires.is_some() || asked.reversal.is_some());
        let stray = if has_ended { grant.remaining } else { grant.expired };
        findings.require(stray == 0, "4: credits expire when they should, and only then", grant);
    }
}

/// Each of `booked` is a reference, its credits and its money.
fn compare<'a>(
    file: &File<'_>,
    booked: impl Iterator<Item = (&'a str, i64, Option<i64>)>,
    requests: &HashMap<String, GrantRequest>,
    findings: &mut Findings,
) {
    let mut references = HashSet::new();
    for entry @ (reference, credits, amount) in booked {
        let asked = requests.get(reference).map(|asked| (asked.customer, asked.credits, asked.amount));
        let has_cause = references.insert(reference) && asked == Some((file.customer, credits, amount));
        findings.require(
            has_cause,
            "4: a grant or repayment is made once, as it was asked for",
            &(entry, asked),
        );
    }
    for (reference, asked) in requests.iter().filter(|(_, asked)| asked.customer == file.customer) {
        let is_kept = asked.request.done.is_none() || references.contains(reference.as_str());
        findings.require(
            is_kept && asked.request.created <= 1,
            "4: what was acknowledged is kept, once",
            asked,
        );
    }
}
