//! What a payment puts in the books, and what its reversals take out.

use paystile_ledger::{Command, Credits, GrantKind, NewGrant, Purchase, Repayment, RepaymentKind, reverse};

use crate::books::Transaction;
use crate::model::{
    Attention, CustomerId, GrantId, Letter, Message, Notice, Payment, PaymentStatus, Problem, Reversal,
};
use crate::store::{payments, reversals};

impl Transaction<'_> {
    /// With no credits, the money is earned at once. `payment` is unchanged if this fails.
    pub(super) fn grant_payment(
        &mut self,
        payment: &mut Payment,
        customer: CustomerId,
        credits: Option<Credits>,
    ) -> Result<(), Problem> {
        let money = payment.session.money_in(self.rules().currency);
        let (amount, reference) = (money.unwrap_or_default(), payment.session.session_id.clone());
        if let Some(credits) = credits {
            // Only an operator grants an invoice whose period is over, and those credits then last.
            let expires_at = payment.session.period_end.filter(|&end| end > self.now);
            let plain = NewGrant::new(GrantKind::Payment, credits);
            let grant = NewGrant { reference: Some(reference), expires_at, amount, ..plain };
            self.decide(customer, Command::Grant(grant))?;
            let number = self.account(customer)?.account.grants_made();
            payment.grant_id = Some(GrantId { customer, number });
            let grants = vec![number];
            payment.set_purchase(Purchase { credits, amount, expires_at, grants, ..Purchase::default() });
        } else if amount.is_some() {
            let (kind, credits) = (RepaymentKind::Subscription, Credits::ZERO);
            self.decide(customer, Command::Repay(Repayment { kind, credits, amount, reference }))?;
        }
        (payment.status, payment.customer_id) = (PaymentStatus::Granted, Some(customer));
        (payment.credits, payment.booked) = (credits, amount);
        let is_earned_and_reversed = credits.is_none() && payment.reversed > 0;
        payment.attention = is_earned_and_reversed.then_some(Attention::AlreadyEarned).or(money.err());
        let paid = payment.session.amount.zip(payment.session.currency.clone());
        self.post(&Letter::ToOwners { customer, notice: Notice::Payment { credits, paid } });
        Ok(())
    }

    /// Brings the payment and its credits in line with the reversals that are stored. A granted payment's customer
    /// must be locked.
    pub(super) async fn reconcile_and_save(&mut self, payment: &mut Payment) -> Result<(), Problem> {
        let stored = reversals::of_session(&mut self.connection, &payment.session.session_id).await?;
        let share = Reversal::share(&stored, &payment.session);
        let (reversed_before, spent_before) = (payment.reversed, payment.already_spent);
        payment.reversed = share.reversed;
        if let Some((customer, mut purchase)) = payment.customer_id.zip(payment.purchase.clone()) {
            self.decide_by(customer, |account, terms, now| {
                reverse(account, terms, &mut purchase, share, now)
            })?;
            if self.account(customer)?.is_erased() {
                // A won dispute brings its money back, but nobody is left to spend the credits.
                self.expire_all(customer)?;
            }
            payment.set_purchase(purchase);
        }
        let has_no_grant = payment.status == PaymentStatus::Granted && payment.purchase.is_none();
        let unbooked = payment.session.money_in(self.rules().currency).err();
        payment.attention = match payment.attention {
            _ if payment.already_spent > spent_before => Some(Attention::AlreadySpent),
            _ if has_no_grant && payment.reversed > reversed_before => Some(Attention::AlreadyEarned),
            Some(Attention::AlreadySpent) if payment.already_spent.is_zero() => unbooked,
            Some(Attention::AlreadyEarned) if payment.reversed == 0 => unbooked,
            unchanged => unchanged,
        };
        if payment.reversed != reversed_before {
            let now = self.now;
            self.announce(|| Message::payment_reversed(payment, now));
        }
        Ok(payments::save(&mut self.connection, payment).await?)
    }
}
