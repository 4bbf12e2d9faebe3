use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    Account, CapId, Credits, GrantKind, Moment, Money, Movement, NewGrant, OnUpgrade, OpenGrant, Outcome,
    Repayment, RepaymentKind, Terms,
};

/// The only ways in which a balance changes. Each first expires grants and renews the allowance.
#[derive(Clone, Debug)]
pub enum Command {
    /// Only what time has made due.
    CatchUp,
    Grant(NewGrant),
    /// The charge after a call. It is never refused.
    Settle {
        price: Credits,
        outcome: Outcome,
        cap: Option<CapId>,
    },
    Refund(Refund),
    Repay(Repayment),
    SetCreditLimit(Credits),
    /// For a customer who has just moved to this plan, and whose allowances for this period came to `granted`.
    TopUp {
        granted: Credits,
    },
    /// Expires what is left of a grant now.
    Expire {
        number: u32,
    },
}

/// Gives back what was charged: first by lowering what the customer owes, and then as a grant. It changes no money,
/// and does not restore a key's cap.
#[derive(Clone, Debug, Default)]
pub struct Refund {
    /// A call's id, or the reference of a refund of many calls.
    pub reference: String,
    pub charged: Credits,
    /// `None` stands for all that was charged.
    pub credits: Option<Credits>,
    pub already_refunded: bool,
    /// Leaves out what would take the balance past its largest value, which is otherwise refused.
    pub as_far_as_it_fits: bool,
    pub reason: Option<String>,
    pub expires_at: Option<Moment>,
}

impl Refund {
    pub fn amount(&self) -> Credits {
        self.credits.unwrap_or(self.charged)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub movements: SmallVec<[Movement; 2]>,
    pub events: Vec<Event>,
    pub charged: Credits,
    /// The part of the price that the balance and the credit limit could not cover.
    pub forgiven: Credits,
    /// A billable call was left free because its plan is not enforced.
    pub waived: bool,
    /// The balance once the movements are applied.
    pub balance: Credits,
}

/// What the operator may want to hear of.
// The journal stores a variant's position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    Granted {
        number: u32,
        kind: GrantKind,
        credits: Credits,
        balance: Credits,
    },
    /// The balance has come down to the plan's threshold or below.
    Low {
        balance: Credits,
        threshold: Credits,
    },
    Depleted,
    /// Too little of the credit limit is left for another charge like the last.
    LimitReached {
        credit_limit: Credits,
        owed: Credits,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this call needs {price} and your balance is {balance}")]
    InsufficientCredits { price: Credits, balance: Credits },
    #[error("this call needs {price} and the key may spend {left} more")]
    CapReached { price: Credits, left: Credits },
    #[error("the charge is {price} and the balance is {balance}, of which running calls hold {held}")]
    CannotPay { price: Credits, balance: Credits, held: Credits },
    #[error("must be at least 1")]
    EmptyGrant,
    #[error("would take the balance past {}", Credits::MAX)]
    BalanceFull,
    #[error("must be in the future")]
    AlreadyExpired,
    #[error("This call has been refunded already.")]
    AlreadyRefunded,
    #[error("This call was not charged, so there is nothing to refund.")]
    NothingToRefund,
    #[error("must be at most {0}, which is what the call was charged")]
    RefundTooLarge(Credits),
    #[error("The customer owes only {0} credits. Grant any more that they have paid for.")]
    RepaymentTooLarge(Credits),
}

pub fn decide(account: &Account, terms: &Terms, command: Command, now: Moment) -> Result<Changes, Refusal> {
    let before = account.balance();
    let mut changes = Changes { balance: before, ..Changes::default() };
    let account = caught_up(account, terms, now, &mut changes);
    let renewed = changes.balance;
    match command {
        Command::CatchUp => {}
        Command::Grant(grant) => changes.grant(&account, grant, now)?,
        Command::Settle { price, outcome: Outcome::Served, cap } if terms.enforce => {
            changes.charge(&account, terms, price, cap, now)
        }
        Command::Settle { outcome, .. } => changes.waived = outcome == Outcome::Served,
        Command::Refund(refund) => changes.refund(&account, refund, now)?,
        Command::Repay(repayment) => changes.repay(&account, repayment)?,
        Command::SetCreditLimit(credits) => changes.movements.push(Movement::LimitSet { credits }),
        Command::TopUp { granted } => changes.top_up(&account, terms, granted, now),
        Command::Expire { number } => {
            if let Some(grant) = account.open_grants().iter().find(|grant| grant.number == number) {
                changes.expire(grant, now);
            }
        }
    }
    changes.note_crossings(before.max(renewed), terms);
    Ok(changes)
}

/// The account once time has done its work. Expiry and renewal apply together, so no balance dips between them.
pub(crate) fn caught_up<'a>(
    account: &'a Account,
    terms: &Terms,
    now: Moment,
    changes: &mut Changes,
) -> Cow<'a, Account> {
    if !account.is_behind(terms, now) {
        return Cow::Borrowed(account);
    }
    changes.balance = account.balance();
    for grant in account.open_grants().iter().filter(|grant| grant.has_expired(now)) {
        changes.expire(grant, grant.expires_at.unwrap_or(now));
    }
    if let Some(allowance) = terms.allowance.as_ref().filter(|_| account.is_owed_allowance(terms, now)) {
        let until = allowance.next_renewal(now).max(Moment(now.0.saturating_add(1)));
        changes.movements.push(Movement::Renewed { every: allowance.every, until });
        let credits = allowance.credits.min(Credits::MAX.saturating_sub(changes.balance));
        let grant = NewGrant { expires_at: Some(until), ..NewGrant::new(GrantKind::Allowance, credits) };
        // The allowance is skipped if it would take the balance past its largest value.
        let _ = changes.grant(account, grant, now);
    }
    let mut account = account.clone();
    account.apply(&changes.movements);
    Cow::Owned(account)
}

impl Changes {
    pub(crate) fn grant(&mut self, account: &Account, grant: NewGrant, now: Moment) -> Result<(), Refusal> {
        if grant.credits.is_zero() {
            return Err(Refusal::EmptyGrant);
        }
        if grant.expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Refusal::AlreadyExpired);
        }
        let number = account.grants_made().checked_add(1).ok_or(Refusal::BalanceFull)?;
        self.balance = self.balance.checked_add(grant.credits).ok_or(Refusal::BalanceFull)?;
        self.events.push(Event::Granted {
            number,
            kind: grant.kind,
            credits: grant.credits,
            balance: self.balance,
        });
        self.movements.push(Movement::Granted { number, grant: Box::new(grant), at: now });
        Ok(())
    }

    fn expire(&mut self, grant: &OpenGrant, at: Moment) {
        let (number, credits, amount) = (grant.number, grant.remaining, grant.unearned());
        self.balance = self.balance.saturating_sub(credits);
        self.movements.extend((amount > Money::ZERO).then_some(Movement::MoneyExpired { number, amount }));
        self.movements.push(Movement::Expired { number, credits, at });
    }

    fn refund(&mut self, account: &Account, refund: Refund, now: Moment) -> Result<(), Refusal> {
        let amount = refund.amount();
        let Refund { reference, charged, already_refunded, as_far_as_it_fits, reason, expires_at, .. } =
            refund;
        let credits = match amount {
            _ if already_refunded => return Err(Refusal::AlreadyRefunded),
            _ if charged.is_zero() => return Err(Refusal::NothingToRefund),
            _ if expires_at.is_some_and(|expiry| expiry <= now) => return Err(Refusal::AlreadyExpired),
            Credits::ZERO => return Err(Refusal::EmptyGrant),
            credits if credits > charged => return Err(Refusal::RefundTooLarge(charged)),
            credits => credits,
        };
        let repaid = credits.min(account.standing().owed);
        if !repaid.is_zero() {
            let reference = reference.clone();
            self.repay(
                account,
                Repayment { kind: RepaymentKind::Refund, credits: repaid, amount: None, reference },
            )?;
        }
        let room = if as_far_as_it_fits { Credits::MAX.saturating_sub(self.balance) } else { Credits::MAX };
        let rest = NewGrant::new(GrantKind::Refund, credits.saturating_sub(repaid).min(room));
        if !rest.credits.is_zero() {
            self.grant(account, NewGrant { reason, reference: Some(reference), expires_at, ..rest }, now)?;
        }
        Ok(())
    }

    fn repay(&mut self, account: &Account, repayment: Repayment) -> Result<(), Refusal> {
        let owed = account.standing().owed;
        if repayment.credits > owed {
            return Err(Refusal::RepaymentTooLarge(owed));
        }
        if repayment.credits.is_zero() && repayment.kind != RepaymentKind::Subscription {
            return Err(Refusal::EmptyGrant);
        }
        self.movements.push(Movement::Repaid(Box::new(repayment)));
        Ok(())
    }

    fn top_up(&mut self, account: &Account, terms: &Terms, granted: Credits, now: Moment) {
        // If the period has only now been renewed, it has had the whole of this plan's allowance.
        let is_renewed = self.movements.iter().any(|movement| matches!(movement, Movement::Renewed { .. }));
        let allowance =
            terms.allowance.as_ref().filter(|own| own.on_upgrade == OnUpgrade::TopUp && !is_renewed);
        let Some(allowance) = allowance else { return };
        let grant = NewGrant::new(GrantKind::Allowance, allowance.credits.saturating_sub(granted));
        // It is skipped if it is empty, or would take the balance past its largest value.
        let _ = self.grant(
            account,
            NewGrant { expires_at: Some(account.allowance_end(allowance.every)), ..grant },
            now,
        );
    }

    /// Takes the price from the balance, and then from the credit limit. A key's cap decides only which calls
    /// start, so it may be passed here.
    fn charge(&mut self, account: &Account, terms: &Terms, price: Credits, cap: Option<CapId>, now: Moment) {
        let mut due = price;
        for grant in account.open_grants() {
            if due.is_zero() {
                break;
            }
            let (number, credits) = (grant.number, due.min(grant.remaining));
            let amount = grant.earned_by(credits);
            self.movements.extend((amount > Money::ZERO).then_some(Movement::Earned { number, amount }));
            self.movements.push(Movement::Spent { number, credits, uses_it_up: credits == grant.remaining });
            self.balance = self.balance.saturating_sub(credits);
            due = due.saturating_sub(credits);
        }
        if !due.is_zero() {
            self.forgiven = due.saturating_sub(self.borrow(account, due, price));
        }
        self.charged = price.saturating_sub(self.forgiven);
        if let Some(cap) = cap.filter(|_| !self.charged.is_zero()) {
            let renewal = account.cap(cap).and_then(|known| known.due_renewal(now, &terms.calendar));
            self.movements.extend(renewal.map(|until| Movement::CapRenewed { cap, until }));
            self.movements.push(Movement::CountedToCap { cap, credits: self.charged });
        }
    }

    /// Returns how much of `wanted` the credit limit allows.
    fn borrow(&mut self, account: &Account, wanted: Credits, price: Credits) -> Credits {
        let standing = account.standing();
        let credits = wanted.min(standing.unused_limit());
        if !credits.is_zero() {
            self.movements.push(Movement::Borrowed { credits });
            // A price that does not divide the limit is refused before the limit is used up.
            let unused = standing.unused_limit().saturating_sub(credits);
            let (credit_limit, owed) = (standing.credit_limit, standing.owed.saturating_add(credits));
            self.events.extend((unused < price).then_some(Event::LimitReached { credit_limit, owed }));
        }
        credits
    }

    pub(crate) fn note_crossings(&mut self, from: Credits, terms: &Terms) {
        let balance = self.balance;
        if let Some(threshold) =
            terms.low_balance.filter(|&threshold| balance <= threshold && threshold < from)
        {
            self.events.push(Event::Low { balance, threshold });
        }
        if balance.is_zero() && !from.is_zero() {
            self.events.push(Event::Depleted);
        }
    }
}
