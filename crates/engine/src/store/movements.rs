//! The ledger's movements, folded into a few statements.

use foldhash::HashMap;
use paystile_ledger::{CapId, Credits, Moment, Money, Movement, NewGrant, Period, Repayment};

use super::sql::{Bulk, INT, Sql, TEXT, in_order, values};
use crate::model::{CustomerId, GrantId};

static INSERT_GRANTS: Bulk = Bulk {
    text: "INSERT INTO grants {rows}",
    columns: &[
        ("customer_id", INT),
        ("number", INT),
        ("kind", TEXT),
        ("credits", INT),
        ("remaining", INT),
        ("reason", TEXT),
        ("reference", TEXT),
        ("created_at", INT),
        ("expires_at", INT),
        ("amount", INT),
        ("unearned", INT),
    ],
};

static DRAW_ON_GRANTS: Bulk = Bulk {
    text: "UPDATE grants SET remaining = remaining - @spent - @taken, taken_back = taken_back + @taken,
           unearned = unearned - @money {from} WHERE customer_id = @owner AND number = @nth",
    columns: &[("owner", INT), ("nth", INT), ("spent", INT), ("taken", INT), ("money", INT)],
};

static CLOSE_GRANTS: Bulk = Bulk {
    text: "UPDATE grants SET is_open = 0, remaining = remaining - @lost, expired = @lost, expired_at = @lost_at,
           unearned = unearned - @money, expired_amount = @money {from} WHERE customer_id = @owner AND number = @nth",
    columns: &[("owner", INT), ("nth", INT), ("lost", INT), ("lost_at", INT), ("money", INT)],
};

static INSERT_TAKEBACKS: Bulk = Bulk {
    text: "INSERT INTO takebacks {rows}",
    columns: &[
        ("customer_id", INT),
        ("grant_number", INT),
        ("credits", INT),
        ("returned", INT),
        ("created_at", INT),
    ],
};

static INSERT_REPAYMENTS: Bulk = Bulk {
    text: "INSERT INTO repayments {rows}",
    columns: &[
        ("customer_id", INT),
        ("kind", TEXT),
        ("reference", TEXT),
        ("credits", INT),
        ("amount", INT),
        ("created_at", INT),
    ],
};

static COUNT_TO_CAPS: Bulk = Bulk {
    text: "UPDATE key_caps SET spent = @more + CASE WHEN @until IS NULL THEN spent ELSE 0 END,
           renews_at = coalesce(@until, renews_at) {from} WHERE id = @cap_id",
    columns: &[("cap_id", INT), ("more", INT), ("until", INT)],
};

static SET_TERMS: Bulk = Bulk {
    text: "UPDATE accounts SET day_renewal = coalesce(@day_end, day_renewal),
           month_renewal = coalesce(@month_end, month_renewal), credit_limit = coalesce(@most, credit_limit)
           {from} WHERE customer_id = @owner",
    columns: &[("owner", INT), ("day_end", INT), ("month_end", INT), ("most", INT)],
};

/// All but their effect on the account's own sums.
#[derive(Default)]
pub(super) struct Movements {
    new_grants: Vec<(GrantId, NewGrant, Moment)>,
    draws: HashMap<GrantId, Draw>,
    closed_grants: HashMap<GrantId, Expiry>,
    takebacks: Vec<(GrantId, Credits, i64, Moment)>,
    repayments: Vec<(CustomerId, Repayment, Moment)>,
    caps: HashMap<CapId, CapChange>,
    terms: HashMap<CustomerId, NewTerms>,
}

#[derive(Default)]
struct Draw {
    spent: i64,
    taken_back: i64,
    /// Earned or returned.
    money: i64,
}

/// The default is that of a grant that was used up.
#[derive(Default)]
struct Expiry {
    credits: Credits,
    amount: Money,
    at: Option<Moment>,
}

#[derive(Default)]
struct CapChange {
    /// Since the last renewal, if there is one.
    spent: i64,
    renewed_until: Option<Moment>,
}

#[derive(Default)]
struct NewTerms {
    day_end: Option<Moment>,
    month_end: Option<Moment>,
    credit_limit: Option<Credits>,
}

impl Movements {
    pub fn add(&mut self, customer: CustomerId, movement: &Movement, now: Moment) {
        let id = |number| GrantId { customer, number };
        match *movement {
            Movement::Granted { number, ref grant, at } => {
                self.new_grants.push((id(number), (**grant).clone(), at))
            }
            Movement::Spent { number, credits, uses_it_up } => {
                self.draw(id(number), uses_it_up).spent += credits.signed()
            }
            Movement::Earned { number, amount } => self.draw(id(number), false).money += amount.signed(),
            Movement::TakenBack { number, credits, returned, uses_it_up } => {
                let draw = self.draw(id(number), uses_it_up);
                (draw.taken_back, draw.money) = (draw.taken_back + credits.signed(), draw.money + returned);
                self.takebacks.push((id(number), credits, returned, now));
            }
            Movement::Expired { number, credits, at } => {
                let expiry = self.closed_grants.entry(id(number)).or_default();
                (expiry.credits, expiry.at) = (credits, Some(at));
            }
            Movement::MoneyExpired { number, amount } => {
                self.closed_grants.entry(id(number)).or_default().amount = amount
            }
            Movement::Repaid(ref repayment) => self.repayments.push((customer, (**repayment).clone(), now)),
            Movement::Renewed { every: Period::Day, until } => {
                self.terms.entry(customer).or_default().day_end = Some(until)
            }
            Movement::Renewed { every: Period::Month, until } => {
                self.terms.entry(customer).or_default().month_end = Some(until)
            }
            Movement::LimitSet { credits } => {
                self.terms.entry(customer).or_default().credit_limit = Some(credits)
            }
            Movement::CountedToCap { cap, credits } => {
                self.caps.entry(cap).or_default().spent += credits.signed()
            }
            Movement::CapRenewed { cap, until } => {
                self.caps.insert(cap, CapChange { spent: 0, renewed_until: Some(until) });
            }
            Movement::Borrowed { .. } => {}
        }
    }

    fn draw(&mut self, grant: GrantId, uses_it_up: bool) -> &mut Draw {
        if uses_it_up {
            self.closed_grants.insert(grant, Expiry::default());
        }
        self.draws.entry(grant).or_default()
    }

    pub fn statements(&self) -> [Sql<'_>; 7] {
        [
            INSERT_GRANTS.of(self.new_grants.iter().map(|(id, grant, at)| {
                let NewGrant { kind, credits, expires_at, amount, .. } = *grant;
                let (reason, reference, unearned) =
                    (grant.reason.as_deref(), grant.reference.as_deref(), amount.unwrap_or_default());
                values![
                    id.customer,
                    id.number,
                    kind,
                    credits,
                    credits,
                    reason,
                    reference,
                    *at,
                    expires_at,
                    amount,
                    unearned
                ]
            })),
            DRAW_ON_GRANTS.of(in_order(&self.draws)
                .map(|(id, draw)| values![id.customer, id.number, draw.spent, draw.taken_back, draw.money])),
            CLOSE_GRANTS.of(self
                .closed_grants
                .iter()
                .map(|(id, lost)| values![id.customer, id.number, lost.credits, lost.at, lost.amount])),
            INSERT_TAKEBACKS
                .of(self.takebacks.iter().map(|&(id, credits, returned, at)| {
                    values![id.customer, id.number, credits, returned, at]
                })),
            INSERT_REPAYMENTS.of(self.repayments.iter().map(|(customer, paid, at)| {
                values![*customer, paid.kind, paid.reference.as_str(), paid.credits, paid.amount, *at]
            })),
            COUNT_TO_CAPS
                .of(self.caps.iter().map(|(&cap, change)| values![cap, change.spent, change.renewed_until])),
            SET_TERMS.of(self
                .terms
                .iter()
                .map(|(&customer, new)| values![customer, new.day_end, new.month_end, new.credit_limit])),
        ]
    }
}
