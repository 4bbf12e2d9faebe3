//! Stripe's refunds and disputes, kept so that the order of their events cannot matter.

use paystile_ledger::Share;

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

    /// How much of the payment is reversed. It is all of it if the amounts cannot be compared.
    pub(crate) fn share(all: &[Self], payment: &PaidSession) -> Share {
        use {ReversalKind::*, ReversalStage::*};

        let sum = |kind, stage| {
            let matching = all.iter().filter(|one| (one.kind, one.stage) == (kind, stage));
            matching.map(|one| one.amount).fold(0, u64::saturating_add)
        };
        // A charge's total may still count refunds that have failed since.
        let refunded = sum(Refund, Live).max(sum(RefundedTotal, Live).saturating_sub(sum(Refund, Undone)));
        let reversed = refunded.saturating_add(sum(Dispute, Live));
        let paid = payment.amount.and_then(|paid| u64::try_from(paid).ok()).filter(|&paid| paid > 0);
        let in_other_currency = all.iter().filter(|one| one.stage == Live).any(|one| {
            let currencies = one.currency.as_ref().zip(payment.currency.as_ref());
            currencies.is_some_and(|(own, paid)| !own.eq_ignore_ascii_case(paid))
        });
        let paid = paid.unwrap_or(reversed);
        Share { reversed: if in_other_currency && reversed > 0 { paid } else { reversed.min(paid) }, paid }
    }
}
