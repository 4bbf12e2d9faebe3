//! What went into and out of an account over some time.

use paystile_ledger::{GrantKind, Movement};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct GrantedByKind {
    pub manual: i64,
    pub allowance: i64,
    pub payment: i64,
    pub refund: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flows {
    pub granted: GrantedByKind,
    pub borrowed: i64,
    pub charged: i64,
    pub expired: i64,
    pub repaid: i64,
    pub forgiven: i64,
    pub sold: i64,
    pub earned: i64,
    pub expired_money: i64,
    pub returned: i64,
}

impl GrantedByKind {
    pub fn total(self) -> i64 {
        net([self.manual, self.allowance, self.payment, self.refund], [])
    }
}

impl Flows {
    pub fn balance_change(&self) -> i64 {
        net([self.granted.total(), self.borrowed], [self.charged, self.expired])
    }

    pub fn owed_change(&self) -> i64 {
        net([self.borrowed], [self.repaid])
    }

    /// In the money that is paid and not yet earned.
    pub fn money_change(&self) -> i64 {
        net([self.sold], [self.earned, self.expired_money, self.returned])
    }

    /// Adds one of the movements that the journal can have, apart from its call's charge.
    pub fn add(&mut self, movement: &Movement) {
        let (total, more) = match movement {
            Movement::Granted { grant, .. } if grant.kind == GrantKind::Allowance => {
                (&mut self.granted.allowance, grant.credits.signed())
            }
            Movement::Expired { credits, .. } => (&mut self.expired, credits.signed()),
            Movement::Borrowed { credits } => (&mut self.borrowed, credits.signed()),
            Movement::Earned { amount, .. } => (&mut self.earned, amount.signed()),
            Movement::MoneyExpired { amount, .. } => (&mut self.expired_money, amount.signed()),
            _ => return,
        };
        *total = total.saturating_add(more);
    }
}

fn net<const A: usize, const B: usize>(added: [i64; A], taken: [i64; B]) -> i64 {
    taken.into_iter().fold(added.into_iter().fold(0, i64::saturating_add), i64::saturating_sub)
}
