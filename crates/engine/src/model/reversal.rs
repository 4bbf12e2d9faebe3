//! Stripe's refunds and disputes, kept so that the order of their events cannot matter.

use paystile_ledger::{Reversed, Share};

use super::PaidSession;

paystile_ledger::named_enum! {
    ReversalKind {
        Refund = "refund",
        Dispute = "dispute",
        /// The running total of a charge's refunds.
        RefundedTotal = "refunded_total",
    }
}

paystile_ledger::named_enum! {
    /// A reversal only ever moves down this list.
    #[derive(PartialOrd, Ord)]
    ReversalStage {
        /// No money has moved.
        Inquiry = "inquiry",
        Live = "live",
        /// The refund failed, or the dispute was won.
        Undone = "undone",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reversal {
    /// Of the refund, the dispute or the charge.
    pub id: String,
    /// The payment intent, or else the charge.
    pub source_id: String,
    pub kind: ReversalKind,
    pub stage: ReversalStage,
    pub amount: u64,
    pub currency: Option<String>,
}

impl Reversal {
    /// What two events say together. The source stays that of `self`.
    pub(crate) fn merged(&self, other: Self) -> Self {
        Self {
            stage: self.stage.max(other.stage),
            amount: self.amount.max(other.amount),
            currency: self.currency.clone().or(other.currency),
            ..self.clone()
        }
    }

    /// How much of the payment is reversed.
    pub(crate) fn share(all: &[Self], payment: &PaidSession) -> Share {
        use {ReversalKind::*, ReversalStage::*};

        let sum = |kind, stage| {
            let matching = all.iter().filter(|one| (one.kind, one.stage) == (kind, stage));
            matching.map(|one| one.amount).fold(0, u64::saturating_add)
        };
        let in_other_currency = all.iter().filter(|one| one.stage == Live).any(|one| {
            let currencies = one.currency.as_ref().zip(payment.currency.as_ref());
            currencies.is_some_and(|(own, paid)| !own.eq_ignore_ascii_case(paid))
        });
        let reversed = Reversed {
            refunds: sum(Refund, Live),
            failed_refunds: sum(Refund, Undone),
            refunded_total: sum(RefundedTotal, Live),
            disputes: sum(Dispute, Live),
            in_other_currency,
        };
        reversed.share_of(payment.amount.and_then(|paid| u64::try_from(paid).ok()))
    }
}
