//! Promises 1, 4 and 8: the balances that callers were told.

use super::movements::Movements;
use super::{File, Findings, prices};

pub fn check(file: &File<'_>, Movements { added, taken, .. }: &Movements, findings: &mut Findings) {
    let limit = file.record().credit_limit;
    for case in &file.cases {
        let (sent, seen) = (case.call.sent, &case.call.seen);
        let Some((status, answered)) = seen.status else { continue };
        // What the customer could spend was within these for the whole of the call.
        let least = (limit + added.surely.until(sent) - taken.perhaps.until(answered)).max(0);
        let most = limit + added.perhaps.until(answered) - taken.surely.until(sent);
        let evidence = (least..=most, case);
        if seen.has_code("insufficient_credits") {
            let (balance, price) = (seen.balance.unwrap(), seen.price.unwrap());
            let is_true =
                least <= balance && balance < price && price <= prices::most_needed(case.call.job.route);
            findings.require(is_true, "1: a 402 goes only to a balance below the price", &evidence);
        }
        if let Some(receipt) = &seen.receipt {
            let available = receipt.remaining + limit - receipt.owed;
            let is_possible = (least..=most).contains(&available) && receipt.owed <= limit;
            findings.require(is_possible, "4: a receipt shows a balance that the customer had", &evidence);

            // After a commit whose answer was lost, the receipt has the balance at the second try.
            let is_final = matches!(status, 200 | 404) && receipt.charged.is_some();
            let was_emptied = available <= added.perhaps.until(answered) - added.surely.until(sent);
            let forgives = is_final && case.row.is_some_and(|row| row.forgiven > 0);
            findings.require(!forgives || was_emptied, "8: only an empty balance is forgiven", &evidence);
        }
    }
}
