//! A customer who was erased while it called. Its rows keep their figures, and no longer say which call they are of.

use std::collections::HashMap;

use super::{Findings, must_be_seen, sums};
use crate::books::Account;
use crate::history::History;

pub fn check(
    customer: usize,
    history: &History,
    account: &Account,
    keeps_charges: bool,
    findings: &mut Findings,
) {
    let (reckoned, erasure) = (sums::credits(account), history.customers[customer].erasure.as_ref().unwrap());
    let adds_up = reckoned == account.statement && reckoned.borrowed == 0;
    findings.require(adds_up, "4: an erased customer's statement adds up", &(&reckoned, &account.statement));
    assert!(erasure.done.is_some());
    for row in &account.rows {
        findings.require(row.client_ip.is_none() && row.path.is_empty(), "9: an erasure is finished", row);
    }
    let rows: HashMap<_, _> = account.rows.iter().map(|row| (&row.id, row)).collect();
    for call in history.calls.iter().filter(|call| call.job.customer == customer) {
        let is_late = must_be_seen(erasure, call);
        findings.require(!is_late || call.attempts == 0, "8: a revoked key does no work", call);
        let is_early = call.seen.status.is_some_and(|(_, answered)| answered < erasure.sent);
        let is_refused = matches!(call.seen.status(), Some(401..=403));
        findings.require(!is_early || !is_refused, "1: a call is refused only for a true reason", call);
        if let Some(receipt) = call.seen.receipt.as_ref().filter(|_| keeps_charges) {
            let row = rows.get(&receipt.id);
            let agrees = row.is_some_and(|row| receipt.charged.is_none_or(|charged| charged == row.charged));
            findings.require(agrees, "3: a receipt has its row", &(call, row));
        }
    }
}
