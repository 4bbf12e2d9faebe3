use paystile_ledger::{Credits, GrantKind, Moment, Money, Movement, NewGrant};
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, GrantId};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub id: GrantId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub kind: GrantKind,
    #[schema(value_type = u64)]
    pub credits: Credits,
    #[schema(value_type = u64)]
    pub remaining: Credits,
    pub reason: Option<String>,
    pub reference: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
    /// What was left when it expired or was deleted, and what a payment's refunds and disputes took back.
    #[schema(value_type = u64)]
    pub expired: Credits,
    /// What was paid for it, in the currency's smallest unit.
    #[schema(value_type = Option<u64>)]
    pub amount: Option<Money>,
    /// The part of `amount` that belongs to `remaining`.
    #[schema(value_type = u64)]
    pub unearned: Money,
    /// When an operator took back what was left of it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub withdrawn_at: Option<Moment>,
    pub withdrawal_reason: Option<String>,
}

impl Grant {
    /// The grant that a command made, after any allowance that came due.
    pub(crate) fn last_made(customer: CustomerId, movements: &[Movement]) -> Option<Self> {
        let Movement::Granted { number, ref grant, at } = *movements.last()? else { return None };
        let NewGrant { kind, credits, reason, reference, expires_at, amount } = (**grant).clone();
        Some(Self {
            id: GrantId { customer, number },
            customer_id: customer,
            kind,
            credits,
            remaining: credits,
            reason,
            reference,
            created_at: at,
            expires_at,
            expired: Credits::ZERO,
            amount,
            unearned: amount.unwrap_or_default(),
            withdrawn_at: None,
            withdrawal_reason: None,
        })
    }
}

/// A payment towards what a customer owes.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RepaymentRecord {
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub reference: String,
    #[schema(value_type = u64)]
    pub credits: Credits,
    /// In the currency's smallest unit.
    #[schema(value_type = Option<u64>)]
    pub amount: Option<Money>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}
