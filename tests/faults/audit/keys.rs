//! Promises 1 and 8 for API keys: a good one is never refused, and a revoked or spent one does no work.

use super::movements::Movements;
use super::{File, Findings, must_be_seen, prices};

pub fn check(file: &File<'_>, Movements { charged, .. }: &Movements, findings: &mut Findings) {
    let (keys, caps) = (&file.record().keys, &file.record().caps);
    for case in &file.cases {
        let (call, revocation) = (case.call, keys[case.call.key].revocation.as_ref());
        let answered = call.seen.status.map(|(_, time)| time);
        if call.seen.has_code("invalid_key") {
            let is_revoked = revocation.is_some_and(|revocation| Some(revocation.sent) <= answered);
            findings.require(is_revoked, "1: a 401 goes only to a revoked key", case);
        }
        if call.seen.has_code("key_cap_reached") {
            let lowest = caps.iter().rfind(|(_, raise)| must_be_seen(raise, call)).or(caps.first());
            let wanted = charged.perhaps.until(answered.unwrap()) + prices::most_needed(call.job.route);
            let is_reached = lowest.is_some_and(|(cap, _)| wanted > *cap);
            findings.require(
                is_reached,
                "1: a cap refuses only a call that does not fit",
                &(lowest, wanted, case),
            );
        }
        if call.attempts > 0 {
            let is_revoked = revocation.is_some_and(|revocation| must_be_seen(revocation, call));
            findings.require(!is_revoked, "8: a revoked key does no work", case);
            let highest =
                caps.iter().rfind(|(_, raise)| answered.is_none_or(|answered| raise.sent <= answered));
            let is_spent = highest.is_some_and(|(cap, _)| charged.surely.until(call.sent) >= *cap);
            findings.require(!is_spent, "8: a key does no work past its cap", &(highest, case));
        }
    }
    let charged: i64 = file.account.rows.iter().map(|row| row.charged).sum();
    for key in file.account.keys.iter().filter(|_| !caps.is_empty()) {
        findings.require(
            key.spent == Some(charged),
            "8: a cap counts every charge, across rotations",
            &(key, charged),
        );
    }
}
