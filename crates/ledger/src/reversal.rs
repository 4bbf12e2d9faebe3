//! Taking back the credits of a payment that was refunded or disputed, and giving them again.

use serde::{Deserialize, Serialize};

use crate::decide::caught_up;
use crate::{Account, Changes, Credits, GrantKind, Moment, Money, Movement, NewGrant, Refusal, Terms};

/// What one payment bought, and how much of that has been taken back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub credits: Credits,
    /// The money that was booked for it.
    pub amount: Option<Money>,
    pub expires_at: Option<Moment>,
    /// The numbers of its first grant, and of those that gave credits back.
    pub grants: Vec<u32>,
    pub taken_back: Credits,
    /// What should have been taken back too, but had been spent or had expired.
    pub already_spent: Credits,
    pub returned: Money,
}

/// How much of a payment is refunded or disputed, in any one unit.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub reversed: u64,
    pub paid: u64,
}

/// The sums of a payment's reversals.
pub struct Reversed {
    pub refunds: u64,
    pub failed_refunds: u64,
    /// As its charge reports it, which may still count refunds that have failed since.
    pub refunded_total: u64,
    pub disputes: u64,
    pub in_other_currency: bool,
}

impl Reversed {
    /// It is the whole if the amounts cannot be compared.
    pub fn share_of(&self, paid: Option<u64>) -> Share {
        let refunded = self.refunds.max(self.refunded_total.saturating_sub(self.failed_refunds));
        let reversed = refunded.saturating_add(self.disputes);
        let paid = paid.filter(|&paid| paid > 0).unwrap_or(reversed);
        Share {
            reversed: if self.in_other_currency && reversed > 0 { paid } else { reversed.min(paid) },
            paid,
        }
    }
}

/// Brings the account and `purchase` in line with the share that is reversed now. The result depends only on that
/// share, and not on the steps that led to it, so the events may come in any order.
pub fn reverse(
    account: &Account,
    terms: &Terms,
    purchase: &mut Purchase,
    share: Share,
    now: Moment,
) -> Result<Changes, Refusal> {
    let before = account.balance();
    let mut changes = Changes { balance: before, ..Changes::default() };
    let account = caught_up(account, terms, now, &mut changes);
    let renewed = changes.balance;
    let target =
        if share.reversed == 0 { Credits::ZERO } else { purchase.credits.share(share.reversed, share.paid) };
    if target > purchase.taken_back {
        purchase.take_back(&account, target, &mut changes);
    } else if target < purchase.taken_back {
        purchase.give_back(&account, target, now, &mut changes)?;
    }
    purchase.already_spent = target.saturating_sub(purchase.taken_back);
    changes.note_crossings(before.max(renewed), terms);
    Ok(changes)
}

impl Purchase {
    fn money_of(&self, credits: Credits) -> Money {
        self.amount.unwrap_or_default().share(credits, self.credits)
    }

    fn take_back(&mut self, account: &Account, target: Credits, changes: &mut Changes) {
        let grants =
            Vec::from_iter(account.open_grants().iter().filter(|grant| self.grants.contains(&grant.number)));
        let left: Credits = grants.iter().map(|grant| grant.remaining).sum();
        let mut due = target.saturating_sub(self.taken_back).min(left);
        changes.balance = changes.balance.saturating_sub(due);
        self.taken_back = self.taken_back.saturating_add(due);
        let wanted = self.money_of(self.taken_back).max(self.returned);
        for grant in grants {
            let credits = due.min(grant.remaining);
            let (uses_it_up, unearned) = (credits == grant.remaining, grant.unearned().signed());
            // A grant that is used up returns all that it has, and the next one makes up for the rounding.
            let returned =
                if uses_it_up { unearned } else { (wanted.signed() - self.returned.signed()).min(unearned) };
            if !credits.is_zero() || returned != 0 {
                changes.movements.push(Movement::TakenBack {
                    number: grant.number,
                    credits,
                    returned,
                    uses_it_up,
                });
            }
            (due, self.returned) = (due.saturating_sub(credits), self.returned.plus(returned));
        }
    }

    fn give_back(
        &mut self,
        account: &Account,
        target: Credits,
        now: Moment,
        changes: &mut Changes,
    ) -> Result<(), Refusal> {
        let still_returned = self.money_of(target).min(self.returned);
        let grant = NewGrant {
            reason: Some(NewGrant::RESTORED.to_owned()),
            expires_at: self.expires_at,
            amount: self.amount.map(|_| self.returned.plus(-still_returned.signed())),
            ..NewGrant::new(GrantKind::Payment, self.taken_back.saturating_sub(target))
        };
        if self.expires_at.is_none_or(|expiry| expiry > now) {
            changes.grant(account, grant, now)?;
            self.grants.push(account.grants_made() + 1);
        } else if let Some(amount) = grant.amount {
            // The credits' period is over, but their money has come back, so it is sold and expires at once.
            let number = account.grants_made().checked_add(1).ok_or(Refusal::BalanceFull)?;
            let (credits, grant) = (grant.credits, Box::new(NewGrant { expires_at: Some(now), ..grant }));
            changes.movements.extend([
                Movement::Granted { number, grant, at: now },
                Movement::MoneyExpired { number, amount },
                Movement::Expired { number, credits, at: now },
            ]);
        }
        (self.taken_back, self.returned) = (target, still_returned);
        Ok(())
    }
}
