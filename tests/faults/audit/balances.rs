//! Promises 1 and 4: the balances that callers were told, and the one at the end.

use std::time::Instant;

use super::{CLOCK_SLACK, File, Findings};
use crate::books::{Granted, Statement};

pub fn check(file: &File<'_>, findings: &mut Findings) {
    check_told(file, findings);
    check_closing(file, findings);
}

/// Movements by time, as running totals.
struct Totals(Vec<(Instant, i64)>);

impl Totals {
    fn of(mut movements: Vec<(Instant, i64)>) -> Self {
        movements.sort_unstable_by_key(|&(time, _)| time);
        let mut total = 0;
        for (_, credits) in &mut movements {
            total += *credits;
            *credits = total;
        }
        Self(movements)
    }

    fn until(&self, time: Instant) -> i64 {
        self.0[..self.0.partition_point(|&(at, _)| at <= time)].last().map_or(0, |&(_, total)| total)
    }
}

/// Movements of one sign, each of which took place in some span of time.
#[derive(Default)]
struct Spans {
    earliest: Vec<(Instant, i64)>,
    latest: Vec<(Instant, i64)>,
}

impl Spans {
    fn add(&mut self, credits: i64, earliest: Instant, latest: Option<Instant>) {
        if credits != 0 {
            self.earliest.push((earliest, credits));
            self.latest.extend(latest.map(|latest| (latest, credits)));
        }
    }

    /// What may have moved by a given time, and what must have.
    fn totals(self) -> (Totals, Totals) {
        (Totals::of(self.earliest), Totals::of(self.latest))
    }
}

/// What came in, and what went out.
fn movements(file: &File<'_>) -> (Spans, Spans) {
    let (mut added, mut taken, history) = (Spans::default(), Spans::default(), file.history);
    for case in &file.cases {
        let Some(row) = case.row else { continue };
        let seen = &case.call.seen;
        let receipted = seen.receipt.as_ref().is_some_and(|receipt| receipt.charged == Some(row.charged));
        taken.add(row.charged, case.call.sent, seen.status.filter(|_| receipted).map(|(_, time)| time));
        if row.refunded_at.is_some() {
            added.add(
                row.charged,
                case.call.sent,
                history.refunds.get(&row.id).and_then(|refund| refund.done),
            );
        }
    }
    for grant in &file.account.grants {
        let Some(asked) = grant.reference.as_ref().and_then(|reference| history.grants.get(reference)) else {
            continue;
        };
        added.add(grant.credits, asked.request.sent, asked.request.done);
        if let Some(deletion) = history.deletions.get(&grant.id) {
            taken.add(grant.expired, deletion.sent, deletion.done);
        } else if let Some(expiry) = asked.expires {
            taken.add(grant.expired, expiry - CLOCK_SLACK, None);
        }
    }
    (added, taken)
}

fn check_told(file: &File<'_>, findings: &mut Findings) {
    let (added, taken) = movements(file);
    let ((perhaps_added, surely_added), (perhaps_taken, surely_taken)) = (added.totals(), taken.totals());
    for case in &file.cases {
        let (sent, seen) = (case.call.sent, &case.call.seen);
        let Some((status, answered)) = seen.status else { continue };
        // The balance was within these for the whole of the call.
        let least = (surely_added.until(sent) - perhaps_taken.until(answered)).max(0);
        let most = perhaps_added.until(answered) - surely_taken.until(sent);
        let evidence = (least..=most, case);
        if status == 402 {
            let balance = seen.balance.unwrap_or(least);
            let is_true = least <= balance && balance < case.call.job.route.price;
            findings.require(is_true, "1: a 402 goes only to a balance below the price", &evidence);
        }
        if let Some(receipt) = &seen.receipt {
            let is_possible = (least..=most).contains(&receipt.remaining);
            findings.require(is_possible, "4: a receipt shows a balance that the customer had", &evidence);

            // After a commit whose answer was lost, the receipt has the balance at the second try.
            let is_final = matches!(status, 200 | 404) && receipt.charged.is_some();
            let came_in = perhaps_added.until(answered) - surely_added.until(sent);
            let was_emptied = receipt.remaining <= came_in;
            let forgives = is_final && case.row.is_some_and(|row| row.forgiven > 0);
            findings.require(!forgives || was_emptied, "4: only an empty balance is forgiven", &evidence);
        }
    }
}

fn check_closing(file: &File<'_>, findings: &mut Findings) {
    let (account, grants) = (file.account, &file.account.grants);
    let granted = |kind| grants.iter().filter(|grant| grant.kind == kind).map(|grant| grant.credits).sum();
    let granted = Granted { manual: granted("manual"), refund: granted("refund") };
    let charged: i64 = account.rows.iter().map(|row| row.charged).sum();
    let expired: i64 = grants.iter().map(|grant| grant.expired).sum();
    let remaining: i64 = grants.iter().map(|grant| grant.remaining).sum();
    let closing = granted.manual + granted.refund - charged - expired;
    let customer_id = file.history.customers[file.customer].id.clone();
    let reckoned = Statement { customer_id, granted, charged, expired, closing };
    let evidence = (&reckoned, &account.statement, account.balance, remaining);
    let adds_up = closing >= 0 && account.balance == closing && remaining == closing;
    findings.require(adds_up, "4: balance = granted - charged - expired", &evidence);
    findings.require(
        account.statement == reckoned,
        "4: the statement agrees with the rows and grants",
        &evidence,
    );
}
