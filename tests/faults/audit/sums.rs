//! Promise 4: credits, debt and money add up at the end, by the auditor's own sums.

use super::{File, Findings};
use crate::books::{Account, Granted, Money, Statement};

pub fn check(file: &File<'_>, findings: &mut Findings) {
    let account = file.account;
    let reckoned = Statement { money: money(file, findings), ..credits(account) };
    let standing = &account.standing;
    let evidence = (&reckoned, &account.statement, standing);
    let adds_up = reckoned.closing >= 0 && standing.balance == reckoned.closing;
    findings.require(adds_up, "4: the balance is what the grants have left", &evidence);
    let owes_rightly =
        standing.owed == reckoned.owed && (0..=file.record().credit_limit).contains(&reckoned.owed);
    findings.require(owes_rightly, "4: owed = borrowed - repaid, within the credit limit", &evidence);
    findings.require(
        account.statement == reckoned,
        "4: the statement agrees with the rows and grants",
        &evidence,
    );
}

/// The statement that the rows, grants and repayments make, with the money left as the gateway has it.
pub fn credits(account: &Account) -> Statement {
    let (rows, grants) = (&account.rows, &account.grants);
    let of_kind = |kind| grants.iter().filter(|grant| grant.kind == kind).map(|grant| grant.credits).sum();
    let [manual, allowance, payment, refund] = ["manual", "allowance", "payment", "refund"].map(of_kind);
    let charged: i64 = rows.iter().map(|row| row.charged).sum();
    let expired: i64 = grants.iter().map(|grant| grant.expired).sum();
    // What no grant paid for was borrowed, and what a refund did not grant went to repay that.
    let borrowed =
        charged - grants.iter().map(|grant| grant.credits - grant.remaining - grant.expired).sum::<i64>();
    let repaid = rows.iter().map(|row| row.refunded).sum::<i64>() - refund
        + account.repayments.iter().map(|repayment| repayment.credits).sum::<i64>();
    Statement {
        granted: Granted { manual, allowance, payment, refund },
        borrowed,
        charged,
        expired,
        closing: manual + allowance + payment + refund + borrowed - charged - expired,
        forgiven: rows.iter().map(|row| row.forgiven).sum(),
        repaid,
        owed: borrowed - repaid,
        ..account.statement.clone()
    }
}

fn money(file: &File<'_>, findings: &mut Findings) -> Money {
    let repaid = file.account.repayments.iter().filter_map(|repayment| repayment.amount).sum();
    let mut money = Money { sold: repaid, earned: repaid, ..Money::default() };
    for grant in &file.account.grants {
        let (amount, spent) = (grant.amount.unwrap_or(0), grant.credits - grant.remaining - grant.expired);
        let earned = (i128::from(amount) * i128::from(spent) / i128::from(grant.credits)) as i64;
        let rest = match grant.expired {
            0 => &mut money.closing,
            _ if grant.kind == "payment" => &mut money.returned,
            _ => &mut money.expired,
        };
        *rest += amount - earned;
        (money.sold, money.earned) = (money.sold + amount, money.earned + earned);
        let unearned = if grant.expired == 0 { amount - earned } else { 0 };
        findings.require(grant.unearned == unearned, "4: a grant's money is earned as it is spent", grant);
    }
    money
}
