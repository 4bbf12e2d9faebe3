//! Promise 9: each change in the books has one row in the audit log, with who made it, and no row lacks its change.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::Findings;
use crate::books::{Account, AuditRow};
use crate::history::{Customer, History};

/// For each action, who does it in a run, and where its details name what it was done to.
const ACTIONS: [(&str, &str, &str); 15] = [
    ("call.refund", "support", "/id"),
    ("call.resolve", "support", "/id"),
    ("customer.change", "root", "/new/name"),
    ("customer.create", "root", "/id"),
    ("customer.erase", "root", "/id"),
    ("grant.create", "finance", "/id"),
    ("grant.expire", "finance", "/id"),
    ("key.change", "support", "/new/cap"),
    ("key.create", "support", "/id"),
    ("key.revoke", "support", "/id"),
    ("key.rotate", "support", "/new/replaced_by"),
    ("payment.receive", "Stripe", "/new/session_id"),
    ("payment.reverse", "Stripe", "/event/id"),
    ("refund.create", "finance", "/new/reference"),
    ("repayment.create", "finance", "/new/reference"),
];

/// How many rows each action on each subject may have.
#[derive(Default)]
struct Expected(HashMap<(&'static str, String), RangeInclusive<usize>>);

impl Expected {
    fn one(&mut self, action: &'static str, subject: &str) {
        self.at_most_one(action, subject, true);
    }

    /// Not `is_sure` if the answer was lost, and something else may have made the same change.
    fn at_most_one(&mut self, action: &'static str, subject: &str, is_sure: bool) {
        self.0.insert((action, subject.to_owned()), usize::from(is_sure)..=1);
    }
}

pub fn check(history: &History, accounts: &[Account], log: &[AuditRow], findings: &mut Findings) {
    let (mut expected, mut erased) = (Expected::default(), HashSet::new());
    for (customer, account) in history.customers.iter().zip(accounts) {
        if customer.erasure.is_some() {
            expected.one("customer.erase", &customer.id);
            erased.insert(&customer.id);
        } else {
            expect_of_customer(&mut expected, customer, account);
            expect_of_credits(&mut expected, history, account);
        }
    }
    history.bulk_refunds.keys().for_each(|reference| expected.one("refund.create", reference));
    for (id, request) in &history.resolutions {
        expected.at_most_one("call.resolve", id, request.done.is_some());
    }

    let mut found: HashMap<_, usize> = HashMap::new();
    for row in log {
        let &(action, actor, pointer) = ACTIONS.iter().find(|known| known.0 == row.action).unwrap();
        findings.require(row.actor["name"] == actor, "9: a row names who made the change", row);
        if action != "customer.erase" && row.customer_id.as_ref().is_some_and(|id| erased.contains(id)) {
            findings.require(row.details.pointer(pointer).is_none(), "9: an erasure is finished", row);
            continue;
        }
        let subject = row.details.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {row:?}"));
        let cap = || format!("{} {subject}", row.customer_id.as_deref().unwrap_or_default());
        let change = (action, subject.as_str().map_or_else(cap, str::to_owned));
        findings.require(expected.0.contains_key(&change), "9: a row has its change", row);
        *found.entry(change).or_default() += 1;
    }
    for (change, allowed) in &expected.0 {
        let count = found.get(change).copied().unwrap_or(0);
        findings.require(allowed.contains(&count), "9: a change has its row, once", &(change, count));
    }
}

fn expect_of_customer(expected: &mut Expected, customer: &Customer, account: &Account) {
    expected.one("customer.create", &customer.id);
    customer.edits.iter().skip(1).for_each(|edit| expected.one("customer.change", &edit.name));
    for (cap, _) in customer.caps.iter().skip(1) {
        expected.one("key.change", &format!("{} {cap}", customer.id));
    }
    // A rotation whose answer was lost has made a key that nobody has.
    for key in &account.keys {
        expected.one(if key.id == customer.keys[0].id { "key.create" } else { "key.rotate" }, &key.id);
        if key.revoked_at.is_some() {
            expected.one("key.revoke", &key.id);
        }
    }
}

fn expect_of_credits(expected: &mut Expected, history: &History, account: &Account) {
    for row in account.rows.iter().filter(|row| row.refunded > 0) {
        if let Some(asked) = history.refunds.get(&row.id) {
            expected.at_most_one("call.refund", &row.id, asked.created > 0);
        }
    }
    account.repayments.iter().for_each(|repayment| expected.one("repayment.create", &repayment.reference));
    for grant in &account.grants {
        let reference = grant.reference.as_deref().unwrap_or_default();
        match grant.kind.as_str() {
            "manual" => expected.one("grant.create", &grant.id),
            "payment" => expected.one("payment.receive", reference),
            "refund" if history.refunds.contains_key(reference) && !history.logged.contains(reference) => {
                expected.one("call.refund", reference);
            }
            _ => {}
        }
        if grant.expired > 0 && history.deletions.contains_key(&grant.id) {
            expected.one("grant.expire", &grant.id);
        }
        if history.grants.get(reference).is_some_and(|asked| asked.reversal.is_some()) {
            expected.one("payment.reverse", reference);
        }
    }
}
